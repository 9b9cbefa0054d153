// Package peer copies between the GPUs of ranks that share a process, with no wait for a device.
//
// A rank lends its data by marking its stream and telling those that need it. Each of them has its own
// stream wait for that mark, queues a copy, marks its stream, and says so. The lender's stream then waits
// for those marks, after which the data may be overwritten or freed. Only the messages hold up the host.
//
// A rank that fails ends its loan at once. Copies that have been queued are still waited for, and no more can be.
package peer

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// A Run is the bytes of an array that go to one other rank, or come from it.
type Run struct{ Rank, Lo, Hi int }

// Group is one rank's link to the others.
type Group struct {
	comm  comm.Comm
	ranks []*lender

	// Scratch, kept so that an exchange allocates nothing.
	out, in []comm.Message
	serial  [1]uint64 // of this rank's latest loan
	serials []uint64  // of the others'
}

// lender is what the other ranks may touch of one.
type lender struct {
	stream *core.Stream

	mu       sync.Mutex // guards the rest
	serial   uint64     // of the loan, or zero if there is none
	base     device.Ptr
	runs     []Run
	ready    core.Mark
	returned []core.Mark
}

// sharer is what a communicator of package comm can do beside the methods of comm.Comm.
type sharer interface {
	Share(ctx context.Context, v any) ([]any, error)
}

// Connect links ranks that each work on a stream and in some memory. It is collective. It returns
// nil unless they are all in this process, and their memory is that of GPUs of one driver.
func Connect(ctx context.Context, c comm.Comm, s *stream.Stream, memory mr.Resource) (*Group, error) {
	inProcess, ok := c.(sharer)
	if !ok {
		return nil, nil
	}
	var mine *lender
	if memory.Space().Kind == mr.Device {
		mine = &lender{stream: (*core.Stream)(s)}
	}
	all, err := inProcess.Share(ctx, mine)
	if all == nil {
		return nil, err
	}
	g := &Group{comm: c, serials: make([]uint64, len(all))}
	for _, v := range all {
		l, _ := v.(*lender)
		if l == nil || !l.stream.Device().SameDriver((*core.Device)(s.Device())) {
			return nil, nil
		}
		g.ranks = append(g.ranks, l)
	}
	return g, nil
}

// Exchange is comm.Comm.Exchange for device memory, in stream order. It sends runs of out and fills runs
// of in, at most one each way for any rank. The work that meanwhile queues need not wait for the others' copies.
func (g *Group) Exchange(ctx context.Context, out device.Ptr, to []Run, in device.Ptr, from []Run, meanwhile func() error) (err error) {
	me := g.ranks[g.comm.Rank()]
	g.serial[0]++
	if err := me.lend(g.serial[0], out, to); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, me.reclaim()) }()

	g.out, g.in = g.out[:0], g.in[:0]
	for _, r := range to {
		g.out = append(g.out, comm.Message{Rank: r.Rank, Data: hostmem.Bytes(g.serial[:])})
	}
	for _, r := range from {
		g.in = append(g.in, comm.Message{Rank: r.Rank, Data: hostmem.Bytes(g.serials[r.Rank:][:1])})
	}
	if err := g.comm.Exchange(ctx, g.out, g.in, nil); err != nil {
		return err
	}
	for k, r := range from {
		lent, err := g.ranks[r.Rank].borrow(g.serials[r.Rank], g.comm.Rank(), me.stream, in+device.Ptr(r.Lo))
		for !lent && err == nil { // that rank has failed, and word of why is on its way
			err = g.comm.Exchange(ctx, nil, g.in[k:k+1], nil)
		}
		if err != nil {
			return err
		}
	}
	return g.comm.Exchange(ctx, g.in, g.out, meanwhile) // each gets its serial number back
}

func (l *lender) lend(serial uint64, base device.Ptr, runs []Run) error {
	if len(runs) == 0 {
		return nil
	}
	ready, err := l.stream.Mark()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial, l.base, l.runs, l.ready = serial, base, runs, ready
	return nil
}

// borrow queues on s the copy of a rank's run to dst, unless that loan has ended.
func (l *lender) borrow(serial uint64, rank int, s *core.Stream, dst device.Ptr) (lent bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.serial != serial {
		return false, nil
	}
	r := l.runs[slices.IndexFunc(l.runs, func(r Run) bool { return r.Rank == rank })]
	if err := s.WaitMark(l.ready); err != nil {
		return true, err
	}
	err = s.CopyPeer(uint64(dst), s.Device(), uint64(l.base)+uint64(r.Lo), l.stream.Device(), r.Hi-r.Lo)
	copied, unmarked := s.Mark()
	l.returned = append(l.returned, copied)
	return true, cmp.Or(err, unmarked)
}

// reclaim ends the loan, and orders the stream's later work after the copies.
func (l *lender) reclaim() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, copied := range l.returned {
		if failed := l.stream.WaitMark(copied); failed != nil {
			err = failed
			copied.Outlast() // the data is about to be freed
		}
	}
	l.serial, l.runs, l.returned = 0, nil, l.returned[:0]
	return err
}
