// Package tlsf cuts address ranges into blocks, by two-level segregated fit.
// It knows no streams and no devices.
//
// Every range, free or taken, is a node in one slice, linked by index to its
// neighbours in memory. There is nothing for the collector to scan, and nothing
// is stored in the memory itself. A free node is also on one of any number of
// lists, and coalesces only with neighbours on the same list.
//
// A list has a chain for each size class, 32 classes to a doubling, and two
// levels of bitmap to find the first chain that is not empty. To allocate 100
// units: the class is 100–101; its first node is tried, and failing that the
// first node of the next class in use, which must fit. The front of that node
// is cut off, and the rest stays where it is unless its class has changed.
//
// So Find, Carve and Put take constant time. The cost is that a fit may be 3%
// larger than the best one, and that Find can miss a node in the request's own
// class, which FindAny does not.
package tlsf

import (
	"math/bits"
	"math/rand/v2"
)

const (
	// Unit divides every address and size.
	Unit = 256
	// MaxSize is the largest node.
	MaxSize = 1 << 48

	classBits = 5
	classes   = 2048 // enough for MaxSize, and a power of two to spare bounds checks

	// A tag is a generation, then the heap's ID, then a node's index.
	indexBits = 26
	idBits    = 10
	// MaxNodes is the most ranges, free and taken, that a heap can tell apart.
	MaxNodes = 1 << indexBits
	// MaxID is the largest heap ID.
	MaxID = 1<<idBits - 1
)

// Index names a node. Zero is none.
type Index uint32

// ListID names a list. Zero is none: the node is taken.
type ListID uint32

// Node is a range of addresses.
type Node struct {
	Addr, Size uint64
	// Note is the caller's. Free nodes that coalesce keep the larger one.
	Note uint64
	Tag  uint64 // zero unless the node is lent
	// Prev and Next are the neighbours in memory.
	Prev, Next Index
	List       ListID

	before, after Index // in the class's chain
	class         uint32
	// Flagged is the caller's too, and must be false when the node is freed.
	Flagged bool
	_       [7]byte // to a cache line
}

// List is a set of free nodes.
type List struct {
	ID    ListID
	apart bool                 // PutApart has been used
	top   uint64               // which words are not zero
	words [classes / 64]uint64 // which chains are not empty
	heads [classes]Index
}

// Heap holds the nodes. Node 0 is a taken range of no size that ends every chain.
type Heap struct {
	nodes []Node
	spare Index // unused nodes, chained through after
	tag   uint64
	lists []*List
}

// New returns an empty heap, with room for some nodes. Its tags carry id, and
// start at a random generation, so that another heap's are unlikely to match.
func New(id, room int) Heap {
	return Heap{
		nodes: make([]Node, 1, max(room, 64)),
		tag:   rand.Uint64()<<(indexBits+idBits) | uint64(id)<<indexBits,
		lists: []*List{nil},
	}
}

// IDOf returns the ID of the heap that made a tag.
func IDOf(tag uint64) int { return int(tag >> indexBits & MaxID) }

// IndexOf returns the node that a tag was made for.
func IndexOf(tag uint64) Index { return Index(tag % MaxNodes) }

// NewList adds a list.
func (h *Heap) NewList() *List {
	l := &List{ID: ListID(len(h.lists))}
	h.lists = append(h.lists, l)
	return l
}

// At returns a node. The pointer is good until the heap next changes.
func (h *Heap) At(i Index) *Node { return &h.nodes[i] }

// Full reports whether the heap has run out of indices.
func (h *Heap) Full() bool { return len(h.nodes) >= MaxNodes-8 && h.spare == 0 }

// Empty reports whether the list has no nodes.
func (l *List) Empty() bool { return l.top == 0 }

func classOf(size uint64) uint32 {
	units := size / Unit
	shift := uint(bits.Len64(units|1<<classBits) - classBits - 1)
	return uint32(uint64(shift)<<classBits+units>>(shift&63)) % classes
}

// Find returns a node of l with at least size bytes, or zero.
func (h *Heap) Find(l *List, size uint64) Index {
	c := classOf(size)
	if i := l.heads[c]; i != 0 && h.nodes[i].Size >= size {
		return i
	}
	w := c / 64
	word := l.words[w] & (^uint64(1) << (c % 64))
	if word == 0 {
		top := l.top & (^uint64(1) << w)
		if top == 0 {
			return 0
		}
		w = uint32(bits.TrailingZeros64(top)) % (classes / 64)
		word = l.words[w]
	}
	return l.heads[(w*64+uint32(bits.TrailingZeros64(word)))%classes]
}

// Carve takes the first size bytes of a free node of l, and returns their node.
func (h *Heap) Carve(l *List, i Index, size uint64) Index {
	n := &h.nodes[i]
	if n.Size == size {
		h.unchain(l, n)
		return i
	}
	j := h.spare
	if j == 0 {
		j = h.grow()
		n = &h.nodes[i]
	}
	front := &h.nodes[j]
	h.spare = front.after
	front.Addr, front.Size, front.Prev, front.Next = n.Addr, size, n.Prev, i
	h.nodes[n.Prev].Next = j
	n.Prev = j
	n.Addr += size
	n.Size -= size
	if c := classOf(n.Size); c != n.class {
		h.unchain(l, n)
		h.chain(l, i, n, c)
	}
	return j
}

// Lend gives a taken node a new tag and a note.
func (h *Heap) Lend(i Index, note uint64) (addr, tag uint64) {
	h.tag += 1 << (indexBits + idBits)
	n := &h.nodes[i]
	n.Tag, n.Note = h.tag|uint64(i), note
	return n.Addr, n.Tag
}

// Lookup returns the lent node that matches in all three, or zero.
func (h *Heap) Lookup(addr, tag, note uint64) Index {
	if i := tag % MaxNodes; i < uint64(len(h.nodes)) {
		if n := &h.nodes[i]; n.Tag == tag && n.Addr == addr && n.Note == note {
			return Index(i)
		}
	}
	return 0
}

// Put frees a taken node onto l, and returns the node that it is now part of.
func (h *Heap) Put(l *List, i Index, note uint64) Index {
	n := &h.nodes[i]
	n.Tag = 0
	prev, next := &h.nodes[n.Prev], &h.nodes[n.Next]
	// A free neighbour takes the node in, so that it often keeps its place in its chain.
	var into *Node
	switch {
	case next.List == l.ID:
		j := n.Next
		if prev.List == l.ID {
			h.unchain(l, prev)
			note = max(note, prev.Note)
			h.absorb(i, n, n.Prev, prev)
		}
		h.absorb(j, next, i, n)
		i, into = j, next
	case prev.List == l.ID:
		j := n.Prev
		prev.Size += n.Size
		prev.Next, next.Prev = n.Next, j
		n.after, h.spare = h.spare, i
		i, into = j, prev
	default:
		n.Note = note
		h.chain(l, i, n, classOf(n.Size))
		return i
	}
	into.Note = max(into.Note, note)
	if c := classOf(into.Size); c != into.class {
		h.unchain(l, into)
		h.chain(l, i, into, c)
	}
	return i
}

// PutApart is Put without coalescing, so that the node keeps its index and its note.
func (h *Heap) PutApart(l *List, i Index, note uint64) {
	n := &h.nodes[i]
	n.Tag, n.Note, l.apart = 0, note, true
	h.chain(l, i, n, classOf(n.Size))
}

// absorb extends node i back over its taken neighbour p.
func (h *Heap) absorb(i Index, n *Node, p Index, prev *Node) {
	n.Addr, n.Prev = prev.Addr, prev.Prev
	n.Size += prev.Size
	h.nodes[n.Prev].Next = i
	prev.after, h.spare = h.spare, p
}

func (h *Heap) chain(l *List, i Index, n *Node, c uint32) {
	c %= classes
	head := l.heads[c]
	n.List, n.class, n.before, n.after = l.ID, c, 0, head
	h.nodes[head].before = i
	l.heads[c] = i
	l.words[c/64] |= 1 << (c % 64)
	l.top |= 1 << (c / 64)
}

func (h *Heap) unchain(l *List, n *Node) {
	n.List = 0
	h.nodes[n.after].before = n.before
	if n.before != 0 {
		h.nodes[n.before].after = n.after
		return
	}
	c := n.class % classes
	l.heads[c] = n.after
	if n.after == 0 {
		l.words[c/64] &^= 1 << (c % 64)
		if l.words[c/64] == 0 {
			l.top &^= 1 << (c / 64)
		}
	}
}

// grow adds a spare node.
func (h *Heap) grow() Index {
	if len(h.nodes) == cap(h.nodes) {
		h.nodes = append(make([]Node, 0, 2*len(h.nodes)), h.nodes...)
	}
	h.nodes = append(h.nodes, Node{})
	return Index(len(h.nodes) - 1)
}
