// Package span maps ranges of addresses to values.
package span

import (
	"iter"

	"github.com/google/btree"
)

// Span is the addresses from Lo up to, but not including, Hi.
type Span struct{ Lo, Hi uint64 }

// Of returns the span of size bytes at addr.
func Of(addr, size uint64) Span { return Span{addr, addr + size} }

// All is every address.
var All = Span{0, 1 << 63}

// Len is the number of addresses in s.
func (s Span) Len() uint64 { return s.Hi - s.Lo }

// Empty reports whether s has no address.
func (s Span) Empty() bool { return s.Lo >= s.Hi }

// Clip returns the part of s that is in t, which may be empty.
func (s Span) Clip(t Span) Span { return Span{max(s.Lo, t.Lo), min(s.Hi, t.Hi)} }

// Covers reports whether all of t is in s.
func (s Span) Covers(t Span) bool { return s.Lo <= t.Lo && t.Hi <= s.Hi }

// Map gives every address a value, which is zero until it is set. Neighbours
// with equal values are stored as one run.
type Map[V comparable] struct {
	runs     *btree.BTreeG[run[V]] // by Hi, so one descent finds the first run that overlaps a span
	old, new []run[V]              // Update's scratch
}

type run[V comparable] struct {
	Span
	value V
}

// NewMap returns a map of zeros.
func NewMap[V comparable]() *Map[V] {
	return &Map[V]{runs: btree.NewG(8, func(a, b run[V]) bool { return a.Hi < b.Hi })}
}

// Clone returns a copy in constant time: the two share what neither changes.
func (m *Map[V]) Clone() *Map[V] { return &Map[V]{runs: m.runs.Clone()} }

// Len is the number of runs.
func (m *Map[V]) Len() int { return m.runs.Len() }

// At returns the value at addr.
func (m *Map[V]) At(addr uint64) (value V) {
	m.from(addr+1, func(r run[V]) bool {
		if r.Lo <= addr {
			value = r.value
		}
		return false
	})
	return value
}

func (m *Map[V]) from(hi uint64, fn func(run[V]) bool) {
	m.runs.AscendGreaterOrEqual(run[V]{Span: Span{Hi: hi}}, fn)
}

// Each cuts s into runs and yields them in order, those that are zero included.
// The loop must not change the map.
func (m *Map[V]) Each(s Span) iter.Seq2[Span, V] {
	return func(yield func(Span, V) bool) {
		var zero V
		rest, more := s, true
		m.from(s.Lo+1, func(r run[V]) bool {
			part := r.Clip(rest)
			if part.Empty() {
				return false
			}
			more = (rest.Lo == part.Lo || yield(Span{rest.Lo, part.Lo}, zero)) && yield(part, r.value)
			rest.Lo = part.Hi
			return more && !rest.Empty()
		})
		if more && !rest.Empty() {
			yield(rest, zero)
		}
	}
}

// Set gives all of s one value.
func (m *Map[V]) Set(s Span, value V) { m.Update(s, func(Span, V) V { return value }) }

// Update replaces the value of each run that Each would yield by what fn returns.
func (m *Map[V]) Update(s Span, fn func(Span, V) V) {
	if s.Empty() {
		return
	}
	m.from(s.Lo, func(r run[V]) bool { // with the runs that touch s, which may merge
		if r.Lo <= s.Hi {
			m.old = append(m.old, r)
		}
		return r.Hi <= s.Hi
	})
	var zero V
	rest := s
	for _, r := range m.old {
		m.put(Span{r.Lo, min(r.Hi, s.Lo)}, r.value)
		if gap := (Span{rest.Lo, r.Lo}); !gap.Empty() {
			m.put(gap, fn(gap, zero))
		}
		if part := r.Clip(s); !part.Empty() {
			m.put(part, fn(part, r.value))
		}
		m.put(Span{max(r.Lo, s.Hi), r.Hi}, r.value)
		rest.Lo = r.Hi
	}
	if !rest.Empty() {
		m.put(rest, fn(rest, zero))
	}
	m.commit()
}

func (m *Map[V]) put(s Span, value V) {
	var zero V
	switch last := len(m.new) - 1; {
	case s.Empty() || value == zero:
	case last >= 0 && m.new[last].Hi == s.Lo && m.new[last].value == value:
		m.new[last].Hi = s.Hi
	default:
		m.new = append(m.new, run[V]{s, value})
	}
}

// commit replaces the old runs by the new, and touches only those that differ.
func (m *Map[V]) commit() {
	old := m.old
	for _, r := range m.new {
		unchanged := false
		for ; len(old) > 0 && old[0].Hi <= r.Hi; old = old[1:] {
			unchanged = old[0] == r
			if old[0].Hi < r.Hi {
				m.runs.Delete(old[0])
			}
		}
		if !unchanged {
			m.runs.ReplaceOrInsert(r)
		}
	}
	for _, r := range old {
		m.runs.Delete(r)
	}
	clear(m.old)
	clear(m.new)
	m.old, m.new = m.old[:0], m.new[:0]
}
