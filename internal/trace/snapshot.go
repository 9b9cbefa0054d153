package trace

// PyTorch's torch.cuda.memory._dump_snapshot pickles a dictionary. "device_traces" has a list of
// entries for each device, and "segments" the blocks as they were at the end. The history may
// begin in mid-run, so the blocks that were live before it are worked out from the two, and
// allocated first. An entry's line is its place in its list, and theirs is 0.

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	pickle "github.com/kisielk/og-rek" // it only builds values: a class or a call in a file stays inert data
)

// isPickle reports whether the input starts as a pickle of protocol 2 or later does. No text starts so.
func isPickle(r *bufio.Reader) bool {
	start, _ := r.Peek(2) // an error comes again with the next read
	return len(start) == 2 && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5
}

// maxBlocks bounds the blocks of the segments, since a small pickle can name one list of them many times.
const maxBlocks = 1 << 22

type dict = map[any]any

func readSnapshot(r io.Reader) (*Log, error) {
	top, err := pickle.NewDecoder(r).Decode()
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the pickle is cut off")
	case errors.As(err, new(pickle.OpcodeError)):
		return nil, fmt.Errorf("the pickle is damaged, or holds Python objects, which a memory snapshot does not: %w", err)
	case err != nil:
		return nil, fmt.Errorf("reading the pickle: %w", err)
	}
	snapshot, ok := top.(dict)
	if !ok { // torch.cuda.memory_snapshot gives the segments alone
		snapshot = dict{"segments": top}
	}
	segments, hasSegments := snapshot["segments"].([]any)
	traces, hasTraces := snapshot["device_traces"].([]any)
	if !hasSegments && !hasTraces {
		return nil, errors.New(`the pickle is not a PyTorch memory snapshot: it has neither "segments" nor "device_traces"`)
	}

	b := newBuilder()
	device, entries := b.chooseDevice(traces, segments)
	history, err := historyOf(entries)
	if err != nil {
		return nil, err
	}
	last, err := activeBlocks(segments, device)
	if err != nil {
		return nil, err
	}
	before := liveBefore(history, last)
	switch {
	case len(history) == 0:
		b.warn("the snapshot has no history, only its live blocks; call torch.cuda.memory._record_memory_history() before the run")
	case len(before) > 0:
		b.warn("line 0: the blocks that were live before the history began are allocated first (%d in all)", len(before))
	}
	for _, e := range slices.Concat(before, history) {
		if err := b.add(e.record, e.line); err != nil {
			return nil, err
		}
	}
	return b.finish()
}

// chooseDevice returns the device with the longest history or, if none has any, the first that has memory.
func (b *builder) chooseDevice(traces, segments []any) (device int, entries []any) {
	if len(segments) > 0 {
		device = deviceOf(segments[0])
	}
	recorded := 0
	for i, trace := range traces {
		list, _ := trace.([]any)
		if len(list) > 0 {
			recorded++
		}
		if len(list) > len(entries) {
			device, entries = i, list
		}
	}
	if recorded > 1 {
		b.warn("%d devices have a history, and only the longest is used, that of device %d", recorded, device)
	}
	return device, entries
}

func deviceOf(segment any) int {
	s, _ := segment.(dict)
	device, _ := pickle.AsInt64(s["device"]) // none is 0
	return int(device)
}

type entry struct {
	record
	line int
}

// historyOf leaves out what PyTorch's own allocator did with its segments. A block is freed when its
// free has completed, which is later than the request if other streams were still using it.
func historyOf(entries []any) (history []entry, err error) {
	freed := "free_requested"
	if slices.ContainsFunc(entries, func(v any) bool { e, _ := v.(dict); return e["action"] == "free_completed" }) {
		freed = "free_completed"
	}
	actions := map[string]action{"alloc": allocate, "free": free, freed: free, "oom": failure}
	for i, v := range entries {
		f := fieldsOf(v)
		name, ok := f.values["action"].(string)
		if !ok {
			return nil, fmt.Errorf(`line %d: the trace entry has no "action"`, i+1)
		}
		r := record{action: actions[name]}
		if r.action == 0 {
			continue
		}
		r.size, r.stream = int(f.number("size")), f.number("stream")
		if r.action != failure {
			r.pointer = f.number("addr")
		}
		if err := f.check(r); err != nil {
			return nil, fmt.Errorf("line %d: the trace entry %w", i+1, err)
		}
		history = append(history, entry{r, i + 1})
	}
	return history, nil
}

// activeBlocks returns an allocation for each block that is in use in a device's segments.
func activeBlocks(segments []any, device int) (active []record, err error) {
	count := 0
	for i, v := range segments {
		if deviceOf(v) != device {
			continue
		}
		segment := fieldsOf(v)
		next, stream := segment.number("address"), segment.number("stream")
		if segment.err != nil {
			return nil, fmt.Errorf("segment %d %w", i+1, segment.err)
		}
		blocks, _ := segment.values["blocks"].([]any)
		count += len(blocks)
		if count > maxBlocks {
			return nil, fmt.Errorf("the segments have more blocks than the limit of %d", maxBlocks)
		}
		for _, v := range blocks {
			block := fieldsOf(v)
			size := block.number("size")
			r := record{action: allocate, pointer: next, stream: stream, size: int(size)}
			if block.values["requested_size"] != nil {
				r.size = int(block.number("requested_size"))
			}
			if err := block.check(r); err != nil {
				return nil, fmt.Errorf("a block of segment %d %w", i+1, err)
			}
			next += size
			if block.values["state"] != "inactive" {
				active = append(active, r)
			}
		}
	}
	return active, nil
}

// liveBefore returns the blocks that the history frees without allocating, and those of last that it never names.
func liveBefore(history []entry, last []record) (before []entry) {
	named := map[uint64]bool{}
	for _, e := range history {
		if e.action == free && !named[e.pointer] && e.pointer != 0 {
			e.action = allocate
			before = append(before, entry{e.record, 0})
		}
		named[e.pointer] = true
	}
	for _, r := range last {
		if !named[r.pointer] {
			before = append(before, entry{r, 0})
		}
	}
	return before
}

// fields reads a dictionary, and keeps the first error. That reads on from the dictionary's name.
type fields struct {
	values dict
	err    error
}

func fieldsOf(v any) *fields {
	values, _ := v.(dict) // anything else lacks every key
	return &fields{values: values}
}

func (f *fields) number(key string) uint64 {
	n, err := pickle.AsInt64(f.values[key])
	if (err != nil || n < 0) && f.err == nil {
		f.err = fmt.Errorf("has no %q that is a whole number from 0 to 2^63-1", key)
	}
	return uint64(n)
}

// check returns the error of the fields from which r was made.
func (f *fields) check(r record) error {
	if f.err == nil && r.action == allocate && r.pointer == 0 && r.size > 0 {
		return fmt.Errorf("has %d bytes at a null address", r.size)
	}
	return f.err
}
