package order

import "github.com/weir/weir/solver/internal/work"

// Heap is a priority queue of indices, with the least key first, and of equal keys mostly the newest.
type Heap struct {
	Keys  []float64 // of each index
	items []int32
	place []int32 // of each index among the items, or -1
}

// NewHeap returns an empty heap for the indices below n.
func NewHeap(s *work.Scope, n int) Heap {
	return Heap{work.Make[float64](s, n), work.Make[int32](s, n)[:0], work.Filled[int32](s, n, -1)}
}

// Push adds v, or lowers its key.
func (h *Heap) Push(v int32, key float64) {
	h.Keys[v] = key
	if h.place[v] < 0 {
		h.place[v], h.items = int32(len(h.items)), append(h.items, v)
	}
	h.rise(v, h.place[v])
}

func (h *Heap) rise(v, i int32) {
	for ; i > 0 && h.Keys[h.items[(i-1)/2]] >= h.Keys[v]; i = (i - 1) / 2 {
		above := h.items[(i-1)/2]
		h.items[i], h.place[above] = above, i
	}
	h.items[i], h.place[v] = v, i
}

// Pop removes and returns the index with the least key.
func (h *Heap) Pop() int32 {
	n := int32(len(h.items) - 1)
	top, last, hole := h.items[0], h.items[n], int32(0)
	for child := int32(1); child < n; hole, child = child, 2*child+1 {
		if child+1 < n && h.Keys[h.items[child+1]] < h.Keys[h.items[child]] {
			child++
		}
		h.items[hole], h.place[h.items[child]] = h.items[child], hole
	}
	h.rise(last, hole)
	h.items, h.place[top] = h.items[:n], -1
	return top
}

// Len is the number of indices in the heap.
func (h *Heap) Len() int { return len(h.items) }

// Clear empties the heap.
func (h *Heap) Clear() {
	for _, v := range h.items {
		h.place[v] = -1
	}
	h.items = h.items[:0]
}
