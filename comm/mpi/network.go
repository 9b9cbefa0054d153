//go:build mpi && cgo

package mpi

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/weir/weir/comm/internal/wire"
	"github.com/weir/weir/internal/errs"
)

var errCommClosed = fmt.Errorf("mpi: communicator is %w", errs.ErrClosed)

// network carries frames over one duplicate, for the communicator that it was
// made for and all that are made from that one. Each frame is one MPI message.
//
// The duplicate may be freed only when no message is on its way, or MPI would
// deliver that to whichever communicator next takes its place. So a rank that
// closes sends every other an empty message, its last, and frees the duplicate when
// it has had one from each. Close does not wait for that: library.sweep sees to it.
type network struct {
	port    wire.Port
	session *librarySession
	rank    int
	// confined is set if the program initialised MPI, and only that thread may call it.
	confined bool

	// lib.mu guards all below.
	duplicate duplicate
	nodes     []node
	closed    bool
	farewells int
	sends     []*transfer
	receives  []*transfer // in order of arrival
	spare     []*transfer
	polls     uint64

	// Send's arguments and the method values are kept here, since a closure that
	// may be passed to another thread would be allocated on every call.
	to             int
	frame          *wire.Frame
	doSend, doPoll func() error
}

type node struct {
	held uint64 // the last poll in which a receive from it was unfinished
	lost bool   // it missed a deadline and has sent nothing since
}

// transfer is a message that MPI is working on. A farewell has no frame.
type transfer struct {
	frame   *wire.Frame
	pin     runtime.Pinner
	node    int
	request request
	done    bool
}

// maxArrivals bounds the messages that one poll takes, so that a flood cannot hold it.
const maxArrivals = 4096

// newNetwork is called with lib.mu held.
func newNetwork(s *librarySession, d duplicate, rank, size int) *network {
	n := &network{session: s, duplicate: d, rank: rank, nodes: make([]node, size)}
	n.confined = lib.home == nil && lib.provided < Serialized.level()
	n.port.Network = n
	n.doSend = func() error { return n.send(n.to, n.frame) }
	n.doPoll = n.poll
	return n
}

func (n *network) Send(to int, f *wire.Frame) error {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	if n.closed {
		return errCommClosed
	}
	n.to, n.frame = to, f
	return lib.callLocked(n.doSend)
}

func (n *network) Refusal() error {
	if !n.confined {
		return nil
	}
	return unlessFinalized(lib.call(allowed))
}

func (n *network) Poll() error {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	if n.closed {
		return errCommClosed
	}
	return lib.callLocked(n.doPoll)
}

func (*network) Idle(waited time.Duration) time.Duration { return idle(waited) }

func (n *network) Abandon(node int) {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	n.nodes[node].lost = true
}

func (n *network) missesANode() bool {
	return slices.ContainsFunc(n.nodes, func(v node) bool { return v.lost })
}

// Close says farewell, and waits briefly for this rank's messages to leave. It is idempotent.
func (n *network) Close() error {
	return unlessFinalized(lib.await(wire.Grace, func() (bool, error) {
		if err := allowed(); err != nil {
			return false, err
		}
		if !n.closed {
			n.closed = true
			for to := range n.nodes {
				if to == n.rank {
					continue
				}
				if err := n.send(to, nil); err != nil {
					return false, err
				}
			}
		}
		err := lib.sweep()
		return len(n.sends) == 0, err
	}))
}

func (n *network) drained() bool {
	return n.farewells == len(n.nodes)-1 && len(n.sends) == 0 && len(n.receives) == 0
}

// begin pins f, and returns its transfer and its bytes.
func (n *network) begin(node int, f *wire.Frame) (t *transfer, data []byte) {
	if last := len(n.spare) - 1; last >= 0 {
		t, n.spare = n.spare[last], n.spare[:last]
	} else {
		t = new(transfer)
	}
	t.node, t.frame = node, f
	if f != nil {
		data = f.Bytes()
		t.pin.Pin(&data[0])
	}
	return t, data
}

// end takes back the frame of a transfer that MPI has finished with.
func (n *network) end(t *transfer) (f *wire.Frame) {
	t.pin.Unpin()
	f, t.frame = t.frame, nil
	n.spare = append(n.spare, t)
	return f
}

func (n *network) send(to int, f *wire.Frame) (err error) {
	t, data := n.begin(to, f)
	t.request, t.done, err = n.duplicate.send(to, data)
	if err != nil || t.done {
		n.end(t)
		if f != nil {
			f.Release()
		}
		return err
	}
	if f != nil {
		f.Unsent.Add(1)
	}
	n.sends = append(n.sends, t)
	return nil
}

func (n *network) poll() error {
	err := n.accept()
	finished := func(t *transfer) bool {
		if !t.done && err == nil {
			t.done, err = test(t.request)
		}
		return t.done && err == nil
	}
	n.sends = slices.DeleteFunc(n.sends, func(t *transfer) bool {
		if !finished(t) {
			return false
		}
		if f := n.end(t); f != nil {
			f.Unsent.Add(-1)
			f.Release()
		}
		return true
	})
	n.polls++
	n.receives = slices.DeleteFunc(n.receives, func(t *transfer) bool {
		from := &n.nodes[t.node]
		if from.held == n.polls || !finished(t) {
			from.held = n.polls
			return false
		}
		from.lost = false
		if f := n.end(t); f != nil {
			n.port.Deliver(f)
		} else {
			n.farewells++
		}
		return true
	})
	return err
}

// accept starts to receive the messages that have come. A probe may only bring
// messages in for the next one to find, so a miss at the first try does not count.
func (n *network) accept() error {
	for try := range maxArrivals {
		a, found, err := n.duplicate.probe()
		if err != nil || !found && try > 0 {
			return err
		}
		if !found {
			continue
		}
		var f *wire.Frame
		if a.bytes > 0 {
			f = n.port.Frame(a.bytes - wire.HeaderSize)
		}
		t, data := n.begin(a.from, f)
		if t.request, t.done, err = a.receive(data); err != nil {
			n.end(t)
			return err
		}
		n.receives = append(n.receives, t)
	}
	return nil
}
