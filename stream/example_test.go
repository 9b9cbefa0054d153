package stream_test

import (
	"context"
	"fmt"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/scalar"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// One stream writes, and another waits before it reads.
func Example() {
	d, _ := device.Open("auto")
	defer d.Close()
	producer, _ := stream.New(d)
	defer producer.Close()
	consumer, _ := stream.New(d)
	defer consumer.Close()

	data, _ := buffer.From([]int32{1, 2, 3}, producer, nil)
	defer data.Close()
	consumer.Wait(producer)
	got := make([]int32, 3)
	data.CopyTo(context.Background(), got, consumer)
	fmt.Println(got)
	// Output: [1 2 3]
}

// A kernel from "nvcc -ptx" is captured once, and launched three times.
func ExampleStream_Capture() {
	gpu, _ := sim.New(sim.Options{})
	defer gpu.Close()
	d := gpu.Device(0)
	s, _ := stream.New(d)
	defer s.Close()
	module, _ := d.LoadPTX(kernelsPTX)
	increment, _ := module.Kernel("increment")
	count, _ := scalar.New(int32(0), s, nil)
	defer count.Close()

	graph, _ := s.Capture(func() error {
		return s.Launch(increment, stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: 1}}, count)
	})
	defer graph.Close()
	for range 3 {
		graph.Launch(s)
	}
	fmt.Println(count.Value(context.Background(), s))
	// Output: 3 <nil>
}

func ExampleStream_UseWith() {
	d, _ := device.Open("auto")
	defer d.Close()
	s := stream.Default(d)
	x, _ := buffer.From([]float32{1, 2}, s, nil)
	defer x.Close()
	y, _ := buffer.New[float32](2, s, nil)
	defer y.Close()
	libraryCopy := func(_ uintptr, dst, src device.Ptr, n int) error { return s.Copy(dst, src, 4*n) }

	s.UseWith(stream.Access{Reads: []stream.Memory{x}, Writes: []stream.Memory{y}}, func(handle uintptr) error {
		return libraryCopy(handle, y.Ptr(), x.Ptr(), x.Len())
	})
	fmt.Println(y.Get(context.Background(), 1, s))
	// Output: 2 <nil>
}

func ExampleStream_Fork() {
	gpu, _ := sim.New(sim.Options{})
	defer gpu.Close()
	streams, _ := stream.NewPool(gpu.Device(0), 2)
	defer streams.Close()
	s, side := streams.At(0), streams.At(1)
	left, _ := buffer.New[int32](4, s, nil)
	defer left.Close()
	right, _ := buffer.New[int32](4, s, nil)
	defer right.Close()

	graph, _ := s.Capture(func() error {
		s.Fork(side)
		left.Fill(1, s)
		right.Fill(2, side) // may run beside the other fill
		s.Wait(side)
		return buffer.CopyAll(left, right, s)
	})
	defer graph.Close()
	graph.Launch(s)
	fmt.Println(left.Get(context.Background(), 0, s))
	// Output: 2 <nil>
}
