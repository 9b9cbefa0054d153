package buffer_test

import (
	"context"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/ipc"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/scalar"
	"github.com/weir/weir/stream"
)

// Each method is called on a nil pointer and on a zero value, and each function too, with every mix of zero and good arguments.
func TestNothingPanicsOnWhatAFailedConstructorLeaves(t *testing.T) {
	calls := map[string]reflect.Value{}
	for _, zero := range []any{
		new(device.Device), new(device.Module), new(device.Kernel),
		new(stream.Stream), new(stream.Pool), new(stream.Event), new(stream.Graph), new(stream.GraphPool),
		new(buffer.Buffer[int32]), buffer.View[int32]{}, stream.Mark{}, new(buffer.Spiller), new(scalar.Scalar[int32]),
		new(ipc.Exported), new(ipc.Event),
	} {
		typ := reflect.TypeOf(zero)
		for i := range typ.NumMethod() {
			name := typ.String() + "." + typ.Method(i).Name
			calls["zero "+name], calls["nil "+name] = reflect.ValueOf(zero).Method(i), reflect.Zero(typ).Method(i)
		}
	}
	for name, fn := range map[string]any{
		"New": buffer.New[int32], "From": buffer.From[int32], "FromContext": buffer.FromContext[int32], "NewGrowable": buffer.NewGrowable[int32],
		"Wrap": buffer.Wrap[int32], "Variable": buffer.Variable[int32], "NewSpiller": buffer.NewSpiller, "Reinterpret": buffer.Reinterpret[byte, int32],
		"Copy": buffer.Copy[int32], "CopyAll": buffer.CopyAll[int32], "Copy2D": buffer.Copy2D[int32], "scalar.New": scalar.New[int32],
		"Export": ipc.Export, "Import": ipc.Import[int32],
	} {
		calls[name] = reflect.ValueOf(fn)
	}
	d := testenv.GPU(t)
	others := []any{
		context.Background(), testenv.Stream(t, d), new(stream.Stream), d, new(device.Device),
		(*pool.Pool)(nil), (*buffer.Spiller)(nil), (*buffer.Buffer[int32])(nil), func() error { return nil }, func(uintptr) error { return nil },
	}
	var try func(name string, fn reflect.Value, args []reflect.Value)
	try = func(name string, fn reflect.Value, args []reflect.Value) {
		if n := fn.Type().NumIn(); len(args) == n || fn.Type().IsVariadic() && len(args) == n-1 {
			assert.NotPanics(t, func() { closeAll(fn.Call(args)) }, "%s%v", name, args)
			return
		}
		want := fn.Type().In(len(args))
		try(name, fn, append(args, reflect.Zero(want)))
		for _, other := range others {
			if reflect.TypeOf(other).AssignableTo(want) {
				try(name, fn, append(args, reflect.ValueOf(other)))
			}
		}
	}
	for name, fn := range calls {
		try(name, fn, nil)
	}
}

func closeAll(results []reflect.Value) {
	for _, result := range results {
		if c, ok := result.Interface().(interface{ Close() error }); ok {
			_ = c.Close()
		}
	}
}
