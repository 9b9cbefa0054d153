package dist

import (
	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/peer"
	"github.com/weir/weir/solver/internal/work"
)

// A run is the part of a list that concerns one other rank. A list's runs follow each other from its start.
type run struct{ rank, lo, hi int }

// extend adds a run of n, unless that is zero.
func extend(runs []run, rank, n int) []run {
	if n == 0 {
		return runs
	}
	return append(runs, run{rank, length(runs), length(runs) + n})
}

func runs(counts []int32) (all []run) {
	for rank, n := range counts {
		all = extend(all, rank, int(n))
	}
	return all
}

func length(runs []run) int {
	if len(runs) == 0 {
		return 0
	}
	return runs[len(runs)-1].hi
}

func messages[T work.Element](list []T, runs []run) []comm.Message {
	all := make([]comm.Message, len(runs))
	for i, r := range runs {
		all[i] = comm.Message{Rank: r.rank, Data: hostmem.Bytes(list[r.lo:r.hi])}
	}
	return all
}

func exchange(e *local.Env, sends, receives []comm.Message, meanwhile func() error) {
	if canSend(e) {
		e.Fail(e.Comm.Exchange(e.Scope.Context(), sends, receives, meanwhile))
	}
}

// A route takes the runs of an array on the device to those of other ranks' arrays. On the host the arrays are
// the messages. GPUs of one process copy from each other, and any other GPU goes by way of pinned memory.
type route struct {
	to, from        []peer.Run
	sent, received  int      // bytes
	staging         mr.Block // pinned: what goes out, and then what comes in
	sends, receives []comm.Message
}

// newRoute is for elements of the given size.
func newRoute(e *local.Env, to, from []run, size int) *route {
	inBytes := func(runs []run) (all []peer.Run) {
		for _, r := range runs {
			all = append(all, peer.Run{Rank: r.rank, Lo: r.lo * size, Hi: r.hi * size})
		}
		return all
	}
	r := &route{
		to: inBytes(to), from: inBytes(from), sent: length(to) * size, received: length(from) * size,
		sends: make([]comm.Message, len(to)), receives: make([]comm.Message, len(from)),
	}
	if !e.OnHost && e.Peers == nil {
		r.staging = e.Scope.PinnedBytes(r.sent + r.received)
	}
	return r
}

// move sends out and fills in. Unless the job has failed, it calls meanwhile while that is under way.
func (r *route) move(e *local.Env, in, out device.Ptr, meanwhile func() error) {
	switch {
	case !canSend(e):
	case e.OnHost:
		exchange(e, point(r.sends, out, r.to), point(r.receives, in, r.from), meanwhile)
	case e.Peers != nil:
		e.Fail(e.Peers.Exchange(e.Scope.Context(), out, r.to, in, r.from, meanwhile))
	default:
		stagedOut, stagedIn := r.staging.Ptr, r.staging.Ptr+device.Ptr(r.sent)
		e.Kernels.Memcpy(stagedOut, out, r.sent)
		if !e.Failed() && r.staging.Size > 0 {
			// This also waits for the last move's copy out of the block.
			_, err := mr.HostBytes(e.Scope.Context(), e.Scope.Pinned, r.staging, e.Scope.Stream)
			e.Fail(err)
		}
		exchange(e, point(r.sends, stagedOut, r.to), point(r.receives, stagedIn, r.from), meanwhile)
		e.Kernels.Memcpy(in, stagedIn, r.received)
	}
}

// point makes the messages those of the runs of host memory at base.
func point(messages []comm.Message, base device.Ptr, runs []peer.Run) []comm.Message {
	for i, r := range runs {
		messages[i] = comm.Message{Rank: r.Rank, Data: hostmem.Slice[byte](uint64(base)+uint64(r.Lo), r.Hi-r.Lo)}
	}
	return messages
}

// moveOnce is move on a route that is not needed again.
func moveOnce(e *local.Env, in, out device.Ptr, to, from []run, size int) {
	tmp := e.Sub()
	defer tmp.Close()
	newRoute(tmp, to, from, size).move(tmp, in, out, nil)
}
