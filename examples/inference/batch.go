package main

import (
	"context"
	"errors"
	"slices"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

const (
	maxBatch  = 4
	maxTokens = 1 << 16 // of a request, with its prompt
	keyWidth  = 16      // as in model.cu
	feedBack  = -1      // as an input, the request's last output
)

type model struct{ decode, advance *device.Kernel }

func (m *model) load(d *device.Device) error {
	module, err := d.LoadPTX(ptx) // the device unloads it when it closes
	if err != nil {
		return err
	}
	if m.decode, err = module.Kernel("decode"); err != nil {
		return err
	}
	m.advance, err = module.Kernel("advance")
	return err
}

// A worker decodes one tenant's batches.
type worker struct {
	model
	stream         *stream.Stream
	memory, pinned mr.Resource
}

// answer decodes requests together. Out of memory harms nothing, so if they do not fit it tries each half.
func (w worker) answer(ctx context.Context, requests []*request) error {
	b := &batch{worker: w, requests: requests}
	err := b.decodeAll(ctx)
	if failed := b.close(); failed != nil || !errors.Is(err, mr.ErrOutOfMemory) {
		return errors.Join(err, failed)
	}
	left := slices.DeleteFunc(slices.Clone(requests), (*request).over)
	if len(requests) == 1 && len(left) == 1 {
		left[0].err = err
		return nil
	}
	for half := range slices.Chunk(left, max(1, (len(left)+1)/2)) {
		if err := w.answer(ctx, half); err != nil {
			return err
		}
	}
	return nil
}

// over reports whether the request has its answer, or its client has gone.
func (r *request) over() bool {
	if len(r.tokens) < r.want && r.err == nil {
		r.err = r.ctx.Err()
	}
	return len(r.tokens) == r.want || r.err != nil
}

// A batch is requests that are decoded in step, a token each at a time.
type batch struct {
	worker
	requests []*request

	cache, position, input, output *buffer.Buffer[int32]
	// The host fills and reads one of each pinned pair while the device works on the other.
	uploads, downloads [2]*buffer.Buffer[int32]
	step               *stream.Graph
}

func (b *batch) open() error {
	var failures [8]error
	n, s := len(b.requests), b.stream
	b.cache, failures[0] = buffer.NewGrowable[int32](maxTokens*n*keyWidth, s, b.memory)
	b.position, failures[1] = buffer.From([]int32{0}, s, b.memory)
	b.input, failures[2] = buffer.New[int32](n, s, b.memory)
	b.output, failures[3] = buffer.From(make([]int32, n), s, b.memory)
	for i := range 2 {
		b.uploads[i], failures[4+i] = buffer.New[int32](n, s, b.pinned)
		b.downloads[i], failures[6+i] = buffer.New[int32](n, s, b.pinned)
	}
	err := errors.Join(failures[:]...)
	if err != nil {
		return err
	}
	// The cache is empty now. It keeps its address as it grows, so one graph serves every step.
	b.step, err = s.Capture(func() error {
		if err := s.Launch(b.decode, stream.Cover(n), n, b.position, b.input, b.cache, b.output); err != nil {
			return err
		}
		return s.Launch(b.advance, stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: 1}}, b.position)
	})
	return err
}

// close needs no wait: everything is freed after the steps that are still queued.
func (b *batch) close() error {
	err := b.step.Close()
	for _, x := range slices.Concat([]*buffer.Buffer[int32]{b.cache, b.position, b.input, b.output}, b.uploads[:], b.downloads[:]) {
		closeInto(&err, x)
	}
	return err
}

// decodeAll keeps two steps queued, so that the device need not wait for the host.
func (b *batch) decodeAll(ctx context.Context) error {
	if err := b.open(); err != nil {
		return err
	}
	for t := 0; slices.ContainsFunc(b.requests, func(r *request) bool { return !r.over() }); t++ {
		queued := b.queue(ctx, t)
		if t > 0 {
			if err := b.deliver(ctx, t-1); err != nil {
				return err
			}
		}
		if queued != nil {
			return queued
		}
	}
	return nil
}

// queue queues step t, and waits for none but the step before last.
func (b *batch) queue(ctx context.Context, t int) error {
	s, upload := b.stream, b.uploads[t%2]
	tokens, err := upload.Host(ctx) // waits for its last copy, and not for the stream
	if err != nil {
		return err
	}
	for i, r := range b.requests {
		tokens[i] = feedBack
		if t < len(r.prompt) {
			tokens[i] = r.prompt[t]
		}
	}
	if err := b.cache.Resize((t+1)*len(b.requests)*keyWidth, s); err != nil {
		return err
	}
	if err := buffer.CopyAll(b.input, upload, s); err != nil {
		return err
	}
	if err := b.step.Launch(s); err != nil {
		return err
	}
	return buffer.CopyAll(b.downloads[t%2], b.output, s)
}

// deliver waits for step t, and gives each request its token, unless it had that from a batch that was split.
func (b *batch) deliver(ctx context.Context, t int) error {
	tokens, err := b.downloads[t%2].Host(ctx)
	if err != nil {
		return err
	}
	for i, r := range b.requests {
		if r.over() || t != len(r.prompt)-1+len(r.tokens) {
			continue
		}
		r.tokens = append(r.tokens, tokens[i])
		if r.onToken != nil {
			r.onToken(len(r.tokens))
		}
	}
	return nil
}
