// Inference serves a toy language model to two tenants, from one pool.
//
// Each tenant's requests are decoded in batches (batch.go). One client hangs up
// early. The smaller tenant's batch outgrows its budget and is split, and its one
// request that cannot fit even alone is refused. With no card, the program runs on
// the simulator.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

//go:embed model.ptx
var ptx string

func main() {
	d, closer, err := open()
	if err == nil {
		err = errors.Join(run(context.Background(), d, os.Stdout), closer.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func open() (*device.Device, io.Closer, error) {
	if d, err := device.Open("cuda:0"); !errors.Is(err, device.ErrNoDevice) {
		return d, d, err
	}
	g, err := sim.New(sim.Options{})
	return g.Device(0), g, err
}

// A request asks for the tokens that follow a prompt.
type request struct {
	ctx     context.Context
	prompt  []int32
	want    int         // how many tokens
	onToken func(n int) // if set, hears of the n-th token

	tokens []int32
	err    error
}

// A customer is a tenant of the budget, and its queue.
type customer struct {
	name     string
	limit    int // bytes on the device
	requests []*request
}

func customers(ctx context.Context) []customer {
	ask := func(want int, prompt ...int32) *request { return &request{ctx: ctx, prompt: prompt, want: want} }
	impatient := ask(100, 7, 7)
	var hangUp context.CancelFunc
	impatient.ctx, hangUp = context.WithCancel(ctx)
	impatient.onToken = func(n int) {
		if n == 3 {
			hangUp()
		}
	}
	return []customer{
		{"gold", 1 << 20, []*request{ask(6, 1, 2, 3), impatient, ask(4, 9), ask(5, 4, 4, 4, 4), ask(3, 8, 1)}},
		{"trial", 1 << 10, []*request{ask(5, 1, 2), ask(4, 3), ask(6, 5), ask(40, 2)}},
	}
}

func run(ctx context.Context, d *device.Device, w io.Writer) error {
	all := customers(ctx)
	if err := serve(ctx, d, all); err != nil {
		return err
	}
	for _, c := range all {
		for _, r := range c.requests {
			outcome := fmt.Sprint(r.tokens)
			switch {
			case errors.Is(r.err, context.Canceled):
				outcome += ", and then cancelled"
			case errors.Is(r.err, mr.ErrOutOfMemory):
				outcome = fmt.Sprintf("out of memory after %d tokens", len(r.tokens))
			}
			if _, err := fmt.Fprintf(w, "%s %v: %s\n", c.name, r.prompt, outcome); err != nil {
				return err
			}
		}
	}
	return nil
}

// serve answers each customer's requests on a stream of its own.
func serve(ctx context.Context, d *device.Device, customers []customer) (err error) {
	var m model
	if err := m.load(d); err != nil {
		return err
	}
	memory, err := stack.Build(d, "pool(max=64MiB) > virtual")
	if err != nil {
		return err
	}
	defer closeInto(&err, memory)
	pinned, err := stack.Build(d, "pool > pinned")
	if err != nil {
		return err
	}
	defer closeInto(&err, pinned)
	budget, err := adapt.NewBudget(memory, adapt.BudgetOptions{Max: 32 << 20})
	if err != nil {
		return err
	}
	defer closeInto(&err, budget) // and with it the tenants

	group, ctx := errgroup.WithContext(ctx)
	for _, c := range customers {
		group.Go(func() (err error) {
			w := worker{model: m, pinned: pinned}
			if w.memory, err = budget.NewTenant(c.name, c.limit); err != nil {
				return err
			}
			if w.stream, err = stream.New(d); err != nil {
				return err
			}
			defer closeInto(&err, w.stream)
			for requests := range slices.Chunk(c.requests, maxBatch) {
				if err := w.answer(ctx, requests); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func closeInto(err *error, c io.Closer) { *err = errors.Join(*err, c.Close()) }
