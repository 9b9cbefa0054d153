package sim_test

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// Two streams fill one block, and nothing says which goes first.
func Example() {
	g, _ := sim.New(sim.Options{})
	defer g.Close()
	d := g.Device(0)
	a, _ := stream.New(d)
	defer a.Close()
	b, _ := stream.New(d)
	defer b.Close()
	r := mr.NewDevice(d)
	block, _ := r.Allocate(1024, a)

	a.Fill(block.Ptr, 1024, []byte{1})
	b.Fill(block.Ptr, 1024, []byte{2}) // b.Wait(a) is missing
	for _, f := range g.Findings() {
		fmt.Println(f.Kind)
	}

	b.Wait(a)
	r.Free(block, b)
	// Output: race
}

// A stalled stream shows what a program does while work is pending.
func ExampleGPU_Stall() {
	g, _ := sim.New(sim.Options{})
	defer g.Close()
	s, _ := stream.New(g.Device(0))
	defer s.Close()
	r := mr.NewDevice(g.Device(0))
	block, _ := r.Allocate(1024, s)
	defer r.Free(block, s)

	resume := g.Stall(s)
	s.Fill(block.Ptr, 1024, []byte{1})
	filled, _ := s.Mark()
	fmt.Println(filled.Passed())
	resume()
	fmt.Println(filled.Wait(context.Background()))
	// Output:
	// false <nil>
	// <nil>
}

// Each driver call of a workload fails in turn, until the workload has no more.
func ExampleGPU_FailCall() {
	g, _ := sim.New(sim.Options{})
	workload := func() error {
		_, _, err := g.Device(0).Memory()
		return err
	}

	for k := 1; ; k++ {
		fired := g.FailCall(k)
		err := workload()
		if !fired() {
			g.FailCall(0) // disarm
			break
		}
		if k == 1 {
			fmt.Println("failed:", err != nil, "next try:", workload())
		}
	}
	fmt.Println(g.Close())
	// Output:
	// failed: true next try: <nil>
	// <nil>
}

// A test can hold a kernel to coalesced reads and conflict-free shared memory.
func ExampleGPU_Profiles() {
	g, _ := sim.New(sim.Options{Profile: true})
	defer g.Close()
	s, r := stream.Default(g.Device(0)), mr.NewDevice(g.Device(0))
	module, _ := g.Device(0).LoadPTX(modern)
	gather, _ := module.Kernel("gather")
	v, _ := buffer.From(make([]int32, 1024), s, r)
	defer v.Close()
	const stride = 8
	s.Launch(gather, stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: 32}}, v, stride, v)

	for _, p := range g.Profiles() {
		fmt.Printf("%s needs %d of the %d bytes that it reads\n", p.Kernel, p.BytesRead, 32*p.SectorsRead)
		fmt.Println("bank conflicts on line 11:", p.Line("modern.cu", 11).BankConflicts)
	}
	// Output:
	// gather needs 128 of the 1024 bytes that it reads
	// bank conflicts on line 11: 14
}

// Go takes the place of a kernel that the interpreter refuses.
func ExampleGPU_StandIn() {
	g, _ := sim.New(sim.Options{})
	defer g.Close()
	g.StandIn("sample", func(c *sim.Call) error { // sample(int n, const float *in, float *out)
		n, in, out := sim.Arg[int32](c, 0), sim.Arg[device.Ptr](c, 1), sim.Arg[device.Ptr](c, 2)
		values := sim.Read[float32](c, in, int(n))
		slices.Reverse(values)
		sim.Write(c, out, values)
		return nil
	})

	s, r := stream.Default(g.Device(0)), mr.NewDevice(g.Device(0))
	module, _ := g.Device(0).LoadPTX(modern)
	sample, _ := module.Kernel("sample")
	values := []float32{1, 2, 3}
	v, _ := buffer.From(values, s, r)
	defer v.Close()
	s.Launch(sample, stream.Cover(3), 3, v, v)
	v.CopyTo(context.Background(), values, s)
	fmt.Println(values)
	// Output: [3 2 1]
}
