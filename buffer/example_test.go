package buffer_test

import (
	"context"
	"fmt"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func Example() {
	d, _ := device.Open("auto")
	defer d.Close()
	s, _ := stream.New(d)
	defer s.Close()
	memory, _ := stack.Build(d, "pool")
	defer memory.Close()

	b, _ := buffer.From([]float32{1, 2, 3}, s, memory)
	defer b.Close()
	b.Resize(4, s)
	b.Set(3, 4.5, s)

	got := make([]float32, b.Len())
	b.CopyTo(context.Background(), got, s)
	fmt.Println(got)
	// Output: [1 2 3 4.5]
}

func ExampleView() {
	d, _ := device.Open("auto")
	defer d.Close()
	s := stream.Default(d)

	matrix, _ := buffer.From([]float32{1, 2, 3, 4, 5, 6}, s, nil) // two rows of three
	defer matrix.Close()
	row, _ := matrix.Slice(3, 6)
	row.Fill(0, s)
	column, _ := buffer.New[float32](2, s, nil)
	defer column.Close()
	fromSecond, _ := matrix.Slice(1, 6)
	buffer.Copy2D(column, 1, fromSecond, 3, 2, 1, s) // two rows of one element
	bits, _ := buffer.Reinterpret[uint32](column)

	got := make([]uint32, bits.Len())
	bits.CopyTo(context.Background(), got, s)
	fmt.Printf("%#x\n", got)
	// Output: [0x40000000 0x0]
}

func ExampleBuffer_Download() {
	ctx := context.Background()
	d, _ := device.Open("auto")
	defer d.Close()
	s := stream.Default(d)
	b, _ := buffer.From([]int32{1, 2, 3}, s, nil)
	defer b.Close()

	pinned, _ := stack.Build(d, "pool > pinned")
	defer pinned.Close()
	copied, _ := b.Download(s, pinned) // does not wait
	defer copied.Close()
	b.Fill(0, s)
	values, _ := copied.Host(ctx) // waits for the copy, and not for the fill
	fmt.Println(values)
	// Output: [1 2 3]
}

func ExampleNewGrowable() {
	d, _ := device.Open("auto")
	defer d.Close()
	s := stream.Default(d)
	memory, _ := stack.Build(d, "pool(max=64MiB) > virtual")
	defer memory.Close()

	cache, _ := buffer.NewGrowable[byte](1<<30, s, memory) // addresses only
	defer cache.Close()
	at := cache.Ptr()
	cache.Resize(60<<20, s)
	fmt.Println(cache.Ptr() == at)
	// Output: true
}

func ExampleWrap() {
	d, _ := device.Open("auto")
	defer d.Close()
	s := stream.Default(d)
	library := mr.NewDevice(d)
	theirs, _ := library.Allocate(12, s)

	b, _ := buffer.Wrap[float32](theirs.Ptr, 3, s, func() { library.Free(theirs, s) })
	defer b.Close()
	b.Fill(1.5, s)
	fmt.Println(b.Get(context.Background(), 2, s))
	// Output: 1.5 <nil>
}

func ExampleSpiller() {
	d, _ := device.Open("auto")
	defer d.Close()
	s := stream.Default(d)
	memory, _ := stack.Build(d, "pool(max=2MiB)")
	defer memory.Close()

	pinned, _ := stack.Build(d, "pool(max=1MiB) > pinned")
	defer pinned.Close()
	spiller, _ := buffer.NewSpiller(memory, buffer.SpillOptions{Pinned: pinned})
	defer spiller.Close()
	var columns [5]*buffer.Buffer[byte]
	for i := range columns {
		columns[i], _ = buffer.New[byte](1<<20, s, spiller) // spills older ones if it must
		defer columns[i].Close()
		spiller.Register(columns[i])
		columns[i].Fill(byte(i), s)
	}
	first, _ := columns[0].Get(context.Background(), 0, s) // brings it back
	fmt.Println(first, spiller.Stats().Restores)
	// Output: 0 1
}

func ExampleVariable() {
	ctx := context.Background()
	gpu, _ := sim.New(sim.Options{})
	defer gpu.Close()
	s := stream.Default(gpu.Device(0))
	module, _ := gpu.Device(0).LoadPTX(`.version 8.0
		.target sm_75
		.address_size 64
		.const .align 4 .b8 taps[12];`)

	taps, _ := buffer.Variable[float32](module, "taps", s) // __constant__ float taps[3];
	defer taps.Close()
	taps.CopyFrom(ctx, []float32{1, 10, 100}, s)
	fmt.Println(taps.Get(ctx, 2, s))
	// Output: 100 <nil>
}
