// Columns runs a dataframe query on two small simulated GPUs, over a table three times the size of one.
//
// The query is sum(price × quantity). Each partition of the table has its price on one
// GPU and its quantity on the other, as after a join. The columns are registered with a
// spiller, so the query is written as if they all fitted.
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

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/scalar"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

//go:embed columns.ptx
var ptx string

const (
	capacity    = 128 << 10 // the bytes of each GPU
	rows        = 2048      // in a partition
	columnBytes = 8 * rows
	partitions  = 3 * capacity / (2 * columnBytes)
)

func main() {
	g, err := sim.New(sim.Options{Devices: 2, Capacity: capacity})
	if err == nil {
		err = errors.Join(run(context.Background(), g, os.Stdout), g.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func price(row int) int64    { return int64(100 + row%900) }
func quantity(row int) int64 { return int64(1 + row%7) }

type partition struct {
	price, quantity, revenue *buffer.Buffer[int64]
	loaded                   stream.Mark // after the upload of quantity, on the other GPU
}

func run(ctx context.Context, g *sim.GPU, w io.Writer) (err error) {
	var gpus [2]gpu
	for i := range gpus {
		defer closeInto(&err, &gpus[i])
		if err := gpus[i].open(g.Device(i)); err != nil {
			return err
		}
	}
	var table [2][partitions / 2]partition // by the GPU that has the price
	defer func() {
		for _, p := range slices.Concat(table[0][:], table[1][:]) {
			err = errors.Join(err, p.price.Close(), p.quantity.Close(), p.revenue.Close())
		}
	}()
	for k := range partitions {
		p, near, far := &table[k%2][k/2], &gpus[k%2], &gpus[1-k%2]
		if p.price, err = near.load(ctx, k*rows, price); err != nil {
			return err
		}
		if p.quantity, err = far.load(ctx, k*rows, quantity); err != nil {
			return err
		}
		if p.loaded, err = far.stream.Mark(); err != nil {
			return err
		}
	}

	var totals [2]int64
	var group errgroup.Group
	for i := range gpus {
		group.Go(func() (err error) {
			totals[i], err = gpus[i].revenue(ctx, table[i][:])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "revenue %d from %d rows\n", totals[0]+totals[1], partitions*rows)
	for i := range gpus {
		stats := gpus[i].memory.Stats()
		_, failed := fmt.Fprintf(w, "%v: %d spills and %d restores; %d KiB on the device, %d KiB pinned, %d KiB pageable\n",
			g.Device(i), stats.Spills, stats.Restores, stats.DeviceBytes>>10, stats.PinnedBytes>>10, stats.PageableBytes>>10)
		err = errors.Join(err, failed)
	}
	return err
}

// A gpu is one device's share of the engine.
type gpu struct {
	multiply, sum *device.Kernel
	stream        *stream.Stream
	pinned        *stack.Stack
	memory        *buffer.Spiller
}

func (g *gpu) open(d *device.Device) error {
	module, err := d.LoadPTX(ptx) // the device unloads it when it closes
	if err != nil {
		return err
	}
	if g.multiply, err = module.Kernel("multiply"); err != nil {
		return err
	}
	if g.sum, err = module.Kernel("sum"); err != nil {
		return err
	}
	if g.stream, err = stream.New(d); err != nil {
		return err
	}
	if g.pinned, err = stack.Build(d, "pool(max=64KiB) > pinned"); err != nil {
		return err
	}
	g.memory, err = buffer.NewSpiller(mr.NewDevice(d), buffer.SpillOptions{Pinned: g.pinned})
	return err
}

func (g *gpu) Close() error { return errors.Join(g.memory.Close(), g.pinned.Close(), g.stream.Close()) }

// load uploads one partition of a column.
func (g *gpu) load(ctx context.Context, first int, value func(row int) int64) (*buffer.Buffer[int64], error) {
	values := make([]int64, rows)
	for i := range values {
		values[i] = value(first + i)
	}
	column, err := buffer.FromContext(ctx, values, g.stream, g.memory) // spills older columns if it must
	if err != nil {
		return nil, err
	}
	return column, g.memory.Register(column)
}

// revenue adds a column to each of this GPU's partitions, and then sums it.
func (g *gpu) revenue(ctx context.Context, partitions []partition) (_ int64, err error) {
	for i := range partitions {
		if err := g.addRevenue(&partitions[i]); err != nil {
			return 0, err
		}
	}
	total, err := scalar.New(int64(0), g.stream, g.memory)
	if err != nil {
		return 0, err
	}
	defer closeInto(&err, total)
	for _, p := range partitions {
		if err := g.stream.Launch(g.sum, stream.Cover(1), rows, p.revenue, total); err != nil { // brings the column back
			return 0, err
		}
	}
	return total.Value(ctx, g.stream)
}

func (g *gpu) addRevenue(p *partition) (err error) {
	s := g.stream
	if err := s.WaitMark(p.loaded); err != nil {
		return err
	}
	quantity, err := p.quantity.Clone(s, g.memory) // the other GPU does not spill it before this copy has run
	if err != nil {
		return err
	}
	defer closeInto(&err, quantity)
	if p.revenue, err = buffer.New[int64](rows, s, g.memory); err != nil {
		return err
	}
	if err := s.Launch(g.multiply, stream.Cover(rows), rows, p.price, quantity, p.revenue); err != nil {
		return err
	}
	return g.memory.Register(p.revenue)
}

func closeInto(err *error, c io.Closer) { *err = errors.Join(*err, c.Close()) }
