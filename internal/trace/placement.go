package trace

import (
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Block is an allocation of at least one byte. Its times are lines of the log.
type Block struct {
	Size            int
	From, To        int32  // To is 0 if it is never freed
	Stream, FreedOn uint16 // indices into Streams
}

// Blocks lists the log's allocations in order, with the request that ended the
// recorded run among them.
func (l *Log) Blocks() []Block {
	blocks, held := make([]Block, 0, l.Allocations+1), make([]int, l.slots)
	for i, e := range l.events {
		line := l.origins[i].line
		switch {
		case e.size > 0:
			held[e.slot], blocks = len(blocks), append(blocks, Block{Size: e.size, From: line, Stream: e.stream})
		case e.size < ^0:
			b := &blocks[held[e.slot]]
			b.To, b.FreedOn = line, e.stream
		}
	}
	return blocks
}

// Streams returns the names that the log has for its streams.
func (l *Log) Streams() []string { return l.streams }

// LastLine returns the line of the last event.
func (l *Log) LastLine() int { return int(l.origins[len(l.origins)-1].line) }

// Placement is what a stack did in one pass.
type Placement struct {
	// Addresses has one for each of Blocks, as far as the pass got.
	Addresses []uint64
	// Reserved follows the bytes held from the device, from line 0.
	Reserved []Step
}

// Step is a figure's value from one line on.
type Step struct{ Line, Bytes int }

// A tracer fills a Placement. It counts on getting one call for each event.
type tracer struct {
	mr.Resource
	*Placement
	device *device.Device
	ahead  []origin
}

func newTracer(r mr.Resource, t *Placement, origins []origin) *tracer {
	d := r.Space().Device
	t.Reserved = []Step{{0, d.Stats().Bytes}}
	return &tracer{r, t, d, origins}
}

func (t *tracer) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	b, err := t.Resource.Allocate(size, s)
	if err == nil && size > 0 {
		t.Addresses = append(t.Addresses, uint64(b.Ptr))
	}
	t.advance()
	return b, err
}

func (t *tracer) Free(b mr.Block, s *stream.Stream) error {
	err := t.Resource.Free(b, s)
	t.advance()
	return err
}

func (t *tracer) advance() {
	if bytes := t.device.Stats().Bytes; bytes != t.Reserved[len(t.Reserved)-1].Bytes {
		t.Reserved = append(t.Reserved, Step{int(t.ahead[0].line), bytes})
	}
	t.ahead = t.ahead[1:]
}
