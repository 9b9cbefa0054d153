package stack_test

import (
	"fmt"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/stream"
)

func Example() {
	d, _ := device.Open("auto")
	defer d.Close()
	s, _ := stream.New(d)
	defer s.Close()

	memory, _ := stack.Build(d, "stats > pool(initial=4MiB)")
	defer memory.Close()
	block, _ := memory.Allocate(1000, s)
	memory.Free(block, s)

	stats, _ := mr.As[*adapt.Stats](memory)
	fmt.Println(memory, "peaked at", stats.Counts().Bytes.Peak)
	// Output: stats > pool(initial=4MiB) > device peaked at 1000
}

func ExampleCheck() {
	fmt.Println(stack.Check("pool(initiel=1GiB)"))
	// Output: bad memory spec: column 6: pool has no key "initiel"; did you mean "initial"? (valid: initial, max, reuse)
}

func ExampleLogPaths() {
	fmt.Println(stack.LogPaths("log(above.csv) > pool > log(path=below.csv) > device"))
	// Output: [above.csv below.csv]
}
