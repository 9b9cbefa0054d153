package machine

import (
	"cmp"

	"github.com/google/btree"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/sim/internal/race"
)

// handles names the objects of one type. Each type has a range of its own, so a
// handle of the wrong type is a dead one.
type handles[T any] struct {
	name  string
	next  uintptr
	live  map[uintptr]handle[T]
	spare *btree.BTreeG[uintptr] // nil if handles are never reused
}

type handle[T any] struct {
	object *T
	made   *race.Stack
}

func newHandles[T any](name string, number uintptr, reuse bool) handles[T] {
	h := handles[T]{name: name, next: number << 40, live: map[uintptr]handle[T]{}}
	if reuse {
		h.spare = btree.NewG(16, cmp.Less[uintptr])
	}
	return h
}

// add gives object the lowest free handle.
func (h *handles[T]) add(object *T, made *race.Stack) uintptr {
	id := h.next
	if h.spare != nil && h.spare.Len() > 0 {
		id, _ = h.spare.DeleteMin()
	} else {
		h.next += 16
	}
	h.live[id] = handle[T]{object, made}
	return id
}

// create is add for a call whose first argument receives the handle.
func (h *handles[T]) create(c *call, object *T) cuda.Result {
	return put(c, 0, h.add(object, c.detector.Here()))
}

// find returns the object that argument i names. If there is none it reports
// that, and the call should return cuda.InvalidHandle.
func (h *handles[T]) find(c *call, i int) *T { return h.named(c, c.args[i]) }

// named is find for a handle that is not itself an argument.
func (h *handles[T]) named(c *call, id uintptr) *T {
	found, ok := h.live[id]
	if !ok {
		c.refuse(race.DeadHandle, cuda.InvalidHandle, "was given %#x, which is not a live %s", id, h.name)
	}
	return found.object
}

func (h *handles[T]) remove(id uintptr) {
	delete(h.live, id)
	if h.spare != nil {
		h.spare.ReplaceOrInsert(id)
	}
}

// destroy removes the handle that is the call's first argument.
func (h *handles[T]) destroy(c *call) cuda.Result {
	if h.find(c, 0) == nil {
		return cuda.InvalidHandle
	}
	h.remove(c.args[0])
	return cuda.Success
}
