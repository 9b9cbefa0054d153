package tlsf

// What the slow paths need: adding and removing memory, and looking through it.

import (
	"fmt"
	"iter"
	"math/bits"
)

// Add brings in a range with no neighbours, as a taken node.
func (h *Heap) Add(addr, size uint64) Index {
	i := h.spare
	if i == 0 {
		i = h.grow()
	}
	h.spare = h.nodes[i].after
	h.nodes[i] = Node{Addr: addr, Size: size}
	return i
}

// Remove drops a taken node that has no neighbours.
func (h *Heap) Remove(i Index) {
	h.nodes[i] = Node{after: h.spare}
	h.spare = i
}

// Claim takes size bytes at addr, which lie in free nodes of any lists from
// node i on, and returns them as one node.
func (h *Heap) Claim(i Index, addr, size uint64) Index {
	for h.nodes[i].Addr+h.nodes[i].Size <= addr {
		i = h.nodes[i].Next
	}
	first := h.nodes[i]
	var skipped, got Index
	if addr > first.Addr {
		skipped = h.Carve(h.lists[first.List], i, addr-first.Addr)
	}
	for size > 0 {
		n := h.nodes[i]
		take := min(size, n.Size)
		part := h.Carve(h.lists[n.List], i, take)
		if got != 0 {
			h.absorb(part, &h.nodes[part], got, &h.nodes[got])
		}
		got, i, size = part, n.Next, size-take
	}
	if skipped != 0 {
		n := &h.nodes[skipped]
		n.Note = first.Note
		h.chain(h.lists[first.List], skipped, n, classOf(n.Size))
	}
	return got
}

// FindAny is Find, but also searches the request's own class.
func (h *Heap) FindAny(l *List, size uint64) Index {
	i := h.Find(l, size)
	if i == 0 {
		for i = l.heads[classOf(size)]; i != 0 && h.nodes[i].Size < size; {
			i = h.nodes[i].after
		}
	}
	return i
}

// Free yields the nodes of l, from the largest class down. The heap must not change meanwhile.
func (h *Heap) Free(l *List) iter.Seq[Index] {
	return func(yield func(Index) bool) {
		for top := l.top; top != 0; {
			w := bits.Len64(top) - 1
			top &^= 1 << w
			for word := l.words[w]; word != 0; {
				bit := bits.Len64(word) - 1
				word &^= 1 << bit
				for i := l.heads[w*64+bit]; i != 0; i = h.nodes[i].after {
					if !yield(i) {
						return
					}
				}
			}
		}
	}
}

// Largest returns the size of the largest node of l.
func (h *Heap) Largest(l *List) (size uint64) {
	for i := range h.Free(l) {
		if h.nodes[i].class < classOf(size) {
			break
		}
		size = max(size, h.nodes[i].Size)
	}
	return size
}

// Lent yields the nodes that have a tag.
func (h *Heap) Lent() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for i := range h.nodes {
			if n := &h.nodes[i]; n.Tag != 0 && !yield(n) {
				return
			}
		}
	}
}

// Check tests the heap's invariants, and returns the bytes that it spans.
func (h *Heap) Check() (total uint64, err error) {
	state := make([]ListID, len(h.nodes))
	const unused = ^ListID(0)
	for i := h.spare; i != 0; i = h.nodes[i].after {
		state[i] = unused
	}
	for _, l := range h.lists[1:] {
		for c, head := range l.heads {
			if bit := l.words[c/64]>>(c%64)&1 == 1; bit != (head != 0) || (l.top>>(c/64)&1 == 1) != (l.words[c/64] != 0) {
				return 0, fmt.Errorf("list %d: the bitmaps are wrong at class %d", l.ID, c)
			}
			for before, i := Index(0), head; i != 0; before, i = i, h.nodes[i].after {
				if n := h.nodes[i]; n.before != before || n.class != uint32(c) || classOf(n.Size) != n.class || state[i] != 0 {
					return 0, fmt.Errorf("node %d is misplaced in class %d: %+v", i, c, n)
				}
				state[i] = l.ID
			}
		}
	}
	for i, n := range h.nodes {
		if i == 0 || state[i] == unused {
			continue
		}
		next, prev := h.nodes[n.Next], h.nodes[n.Prev]
		switch {
		case n.Size == 0 || n.Size%Unit != 0 || n.List != state[i] || n.List != 0 && n.Tag != 0:
			return 0, fmt.Errorf("node %d is malformed: %+v", i, n)
		case n.Next != 0 && (next.Prev != Index(i) || next.Addr != n.Addr+n.Size), n.Prev != 0 && prev.Next != Index(i):
			return 0, fmt.Errorf("node %d does not meet its neighbours: %+v", i, n)
		case n.List != 0 && next.List == n.List && !h.lists[n.List].apart:
			return 0, fmt.Errorf("node %d has not coalesced with the next: %+v", i, n)
		}
		total += n.Size
	}
	return total, nil
}
