package ipc_test

import (
	"context"
	"fmt"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/ipc"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// The simulator plays both processes here.
func Example() {
	g, _ := sim.New(sim.Options{Processes: 2})
	defer g.Close()
	producer, consumer := stream.Default(g.DeviceIn(0, 0)), stream.Default(g.DeviceIn(1, 0))

	weights, _ := buffer.From([]float32{1, 2, 3}, producer, nil)
	defer weights.Close()
	export, _ := ipc.Export(weights, producer)
	defer export.Close()
	handle := export.Handle() // send it to the other process

	shared, event, _ := ipc.Import[float32](handle, consumer) // in that process
	defer shared.Close()

	weights.Fill(7, producer)
	export.Event().Record(producer) // and then tell the other process
	event.Wait(consumer)
	fmt.Println(shared.Get(context.Background(), 2, consumer))
	// Output: 7 <nil>
}
