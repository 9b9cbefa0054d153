package local

import (
	"errors"
	"iter"

	"github.com/weir/weir/solver/internal/ops"
)

// Several right-hand sides are solved as coroutines. Each runs the ordinary code for one, with
// vectors of its own, until it comes to a product with a matrix, and waits there. Once all are
// waiting, those at one matrix, with vectors of one type, are multiplied in one pass over it. So no
// method knows of the others, and each solve stops, restarts or changes its method by itself.

// A Multiplier is a matrix that can do several products at once.
type Multiplier interface {
	// Size grows with the matrix, and is the same on every rank.
	Size() int
	MultiplyAll(products []ops.Product)
}

// Task is one of Together's functions.
type Task struct {
	call    Call // its own, while another runs
	resume  func() (Multiplier, bool)
	yield   func(Multiplier) bool
	matrix  Multiplier // that it waits for, or nil once it has ended
	product ops.Product
}

// Together runs the functions in turns, on this goroutine's thread. They start with e's Call.
func (e *Env) Together(fns []func()) {
	outer, tasks := *e.Call, make([]Task, len(fns))
	defer func() { *e.Call = outer }()
	advance := func(t *Task) {
		*e.Call = t.call
		t.matrix, _ = t.resume()
		t.call, *e.Call = *e.Call, outer
	}
	for k, fn := range fns {
		t := &tasks[k]
		var stop func()
		t.resume, stop = iter.Pull(func(yield func(Multiplier) bool) {
			t.yield = yield
			fn()
		})
		defer stop()
		t.call = outer
		t.call.Task = t
		advance(t)
	}
	ready, products := make([]*Task, 0, len(tasks)), make([]ops.Product, 0, len(tasks))
	for first := next(tasks); first != nil; first = next(tasks) {
		a, scalar := first.matrix, first.product.X.Type
		ready, products = ready[:0], products[:0]
		for k := range tasks {
			if t := &tasks[k]; t.matrix == a && t.product.X.Type == scalar {
				ready, products = append(ready, t), append(products, t.product)
			}
		}
		a.MultiplyAll(products)
		for _, t := range ready {
			advance(t)
		}
	}
}

// next is a task that waits for the smallest matrix. Tasks that have got out of step thus meet again at the largest.
func next(tasks []Task) (first *Task) {
	for k := range tasks {
		if t := &tasks[k]; t.matrix != nil && (first == nil || t.matrix.Size() < first.matrix.Size()) {
			first = t
		}
	}
	return first
}

// Share has Together do a product, along with the other tasks'. It returns when that is queued.
func (e *Env) Share(a Multiplier, p ops.Product) {
	t := e.Call.Task
	t.product = p
	if !t.yield(a) {
		e.Fail(errors.New("another right-hand side's solve has panicked"))
	}
}
