package direct

import "github.com/weir/weir/solver/internal/work"

// buffer is a slice that can grow in a scope's memory.
type buffer[T work.Element] struct {
	data          []T
	parent, scope *work.Scope
}

func newBuffer[T work.Element](s *work.Scope, capacity int) buffer[T] {
	own := s.Sub()
	return buffer[T]{work.Make[T](own, capacity)[:0], s, own}
}

// extend adds n elements with no contents yet, and returns them. The earlier ones may move.
// If the job has failed it may return nil.
func (b *buffer[T]) extend(n int) []T {
	used := len(b.data)
	if used+n > cap(b.data) {
		larger := newBuffer[T](b.parent, max(used+n, cap(b.data)+cap(b.data)/2))
		if b.parent.Failed() {
			return nil
		}
		larger.data = append(larger.data, b.data...)
		b.scope.Close()
		*b = larger
	}
	b.data = b.data[:used+n]
	return b.data[used:]
}

// reset is extend for a buffer whose contents are no longer needed.
func (b *buffer[T]) reset(n int) []T {
	b.data = b.data[:0]
	return b.extend(n)
}
