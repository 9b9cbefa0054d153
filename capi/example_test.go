//go:build linux

package capi_test

import (
	"fmt"
	"log"

	"github.com/ebitengine/purego"

	"github.com/weir/weir/capi"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
)

func Example() {
	d, err := device.Open("host")
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	memory, err := stack.Build(d, "pool")
	if err != nil {
		log.Fatal(err)
	}
	defer memory.Close()

	allocator, err := capi.NewAllocator(memory)
	if err != nil {
		log.Fatal(err)
	}
	callbacks, err := allocator.Callbacks() // callbacks.Malloc and callbacks.Free are C function pointers
	if err != nil {
		log.Fatal(err)
	}

	// This is how the C library would call them.
	p, _, _ := purego.SyscallN(callbacks.Malloc, 4096, 0, 0)
	pool, _ := mr.As[mr.Reporter](memory)
	fmt.Println(pool.Stats().LiveBytes)
	purego.SyscallN(callbacks.Free, p, 4096, 0, 0)
	fmt.Println(pool.Stats().LiveBytes, allocator.Err())
	// Output:
	// 4096
	// 0 <nil>
}
