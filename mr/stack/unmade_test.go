package stack_test

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/arena"
	"github.com/weir/weir/mr/binning"
	"github.com/weir/weir/mr/logging"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/mr/track"
)

func TestNoMethodPanicsOnANilOrZeroResource(t *testing.T) {
	s := testenv.Stream(t, testenv.Host(t))
	samples := []any{1, "a", s, mr.Block{Ptr: 256, Size: 1, Tag: 1}, context.Background(), io.Discard}
	argument := func(want reflect.Type) reflect.Value {
		for _, x := range samples {
			if reflect.TypeOf(x).AssignableTo(want) {
				return reflect.ValueOf(x)
			}
		}
		return reflect.Zero(want)
	}
	for _, zero := range []any{
		new(mr.Async), new(pool.Pool), new(arena.Arena), new(binning.Binning), new(binning.Fixed), new(stack.Stack),
		new(logging.Logger), new(track.Tracker), new(adapt.Aligned), new(adapt.Guard), new(adapt.Limit), new(adapt.Prefetch),
		new(adapt.Retry), new(adapt.Stats), new(adapt.Scope), new(adapt.Budget), new(adapt.Tenant), new(adapt.Reservation),
	} {
		for _, v := range []reflect.Value{reflect.Zero(reflect.TypeOf(zero)), reflect.ValueOf(zero)} {
			if r, ok := v.Interface().(mr.Resource); ok {
				require.ErrorIs(t, refusal(r.Allocate(1, s)), device.ErrInvalid, "%T", r)
				require.Error(t, refusal(mr.Grow(r, mr.Block{}, 1, 1, s)), "%T", r)
				require.Implements(t, (*mr.Grower)(nil), r)
			}
			for m, method := range v.Methods() {
				var args []reflect.Value
				for in := range method.Type().Ins() {
					args = append(args, argument(in))
				}
				require.NotPanics(t, func() { method.Call(args) }, fmt.Sprintf("%T.%s, nil: %v", zero, m.Name, v.IsNil()))
			}
			if c, ok := v.Interface().(io.Closer); ok {
				require.NoError(t, c.Close())
			}
		}
	}
}
