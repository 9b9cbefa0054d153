// Package wire carries frames between ranks, under the communicators.
//
// Each rank has a Port on a Network, and each of its communicators has a Box at
// that port. Boxes are numbered by their port and a number is never reused, so
// making a communicator needs nothing of the network, and a frame for one that
// has closed is simply dropped.
//
// Frames are copies. That costs a pass over each message on either side, and is
// what lets an operation give up at any moment: MPI cannot take back a send, so
// it is never shown a caller's buffer.
package wire

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// Network is one rank's way to the ports of the others, which it knows as nodes
// 0, 1 and so on. Frames between two nodes arrive once and in order. No method
// waits long for another node, and all are safe for concurrent use.
type Network interface {
	// Send takes f, whether or not it fails.
	Send(node int, f *Frame) error
	// Refusal says why the calling thread may not use the network, though another may.
	Refusal() error
	// Poll moves frames along, and gives those that have arrived to Port.Deliver.
	Poll() error
	// Idle is called between the polls of a wait that has lasted so long. It may
	// yield the processor, and returns how long the caller may sleep on its Box.
	Idle(waited time.Duration) time.Duration
	// Abandon notes that a node has missed a deadline, and may never be heard from again.
	Abandon(node int)
	// Close is called once, when the port's last box has closed.
	Close() error
}

// NewComm is set by package comm. It returns the comm.Comm of all the nodes of
// a new port's network, and is how comm/mpi makes one without comm exporting the means.
var NewComm func(p *Port, node, nodes int) any

// Grace is how long a rank that is merely busy is given to show itself, after a
// deadline or a failure.
const Grace = 500 * time.Millisecond

// FirstBox is the number of the first box opened at any port.
const FirstBox = 0

// Port is where a rank's frames arrive.
type Port struct {
	Network Network

	pool pool

	mu    sync.Mutex
	boxes map[uint64]*Box
	next  uint64
}

// Frame returns a frame with that much payload, at most MaxPayload, and stale contents.
func (p *Port) Frame(payload int) *Frame { return p.pool.get(payload) }

// Open returns a new box.
func (p *Port) Open() *Box {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := &Box{ID: p.next, Port: p, Bell: make(chan struct{}, 1)}
	if p.boxes == nil {
		p.boxes = make(map[uint64]*Box)
	}
	p.boxes[b.ID] = b
	p.next++
	return b
}

// Box returns an open box, or nil.
func (p *Port) Box(id uint64) *Box {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.boxes[id]
}

// Close closes the owners of all the boxes.
func (p *Port) Close() (err error) {
	var owners []io.Closer
	p.mu.Lock()
	for _, b := range p.boxes {
		if b.owner != nil {
			owners = append(owners, b.owner)
		}
	}
	p.mu.Unlock()
	for _, owner := range owners {
		err = errors.Join(err, owner.Close())
	}
	return err
}

// Deliver puts f in the box that its header names.
func (p *Port) Deliver(f *Frame) {
	p.mu.Lock()
	b := p.boxes[f.Header().Box]
	if b == nil {
		p.mu.Unlock()
		f.Release()
		return
	}
	b.frames.Push(f)
	b.filled.Store(true)
	p.mu.Unlock()
	b.Ring()
}

// Box holds the frames of one communicator until it looks at them.
type Box struct {
	ID   uint64
	Port *Port
	// Bell has a value ready whenever something has happened since it was last read.
	Bell chan struct{}

	// Shared is what the box's communicator shows the other ranks of its process.
	Shared atomic.Pointer[any]

	filled atomic.Bool
	frames Queue     // guarded by Port.mu
	owner  io.Closer // guarded by Port.mu
}

// SetOwner says what Port.Close closes in order to close the box.
func (b *Box) SetOwner(owner io.Closer) {
	b.Port.mu.Lock()
	defer b.Port.mu.Unlock()
	b.owner = owner
}

// Ring wakes whoever sleeps on the box.
func (b *Box) Ring() {
	select {
	case b.Bell <- struct{}{}:
	default:
	}
}

// Take empties the box.
func (b *Box) Take() (q Queue) {
	if b.filled.Load() {
		b.Port.mu.Lock()
		q, b.frames = b.frames, Queue{}
		b.filled.Store(false)
		b.Port.mu.Unlock()
	}
	return q
}

// Close gives up the box, and with the last one the network. It is called once.
func (b *Box) Close() error {
	p := b.Port
	p.mu.Lock()
	delete(p.boxes, b.ID)
	last := len(p.boxes) == 0
	p.mu.Unlock()
	b.Ring()
	if last {
		return p.Network.Close()
	}
	return nil
}
