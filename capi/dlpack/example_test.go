//go:build linux

package dlpack_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/capi/dlpack"
	"github.com/weir/weir/device"
	"github.com/weir/weir/stream"
)

func Example() {
	ctx := context.Background()
	d, err := device.Open("host")
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	s := stream.Default(d)
	b, err := buffer.From([]float32{1, 2, 3, 4, 5, 6}, s, nil)
	if err != nil {
		log.Fatal(err)
	}

	tensor, err := dlpack.Export(ctx, b, dlpack.Layout{Shape: []int64{2, 3}}, dlpack.Versioned, s)
	if err != nil {
		log.Fatal(err)
	}
	// tensor.Address would now go to another library. Here it comes straight back.
	same, layout, err := dlpack.Import[float32](tensor, s)
	if err != nil {
		log.Fatal(err)
	}
	defer same.Close() // which calls the deleter, and so closes b
	values, _ := same.Host(ctx)
	fmt.Println(layout.Shape, layout.Strides, values)
	// Output: [2 3] [3 1] [1 2 3 4 5 6]
}
