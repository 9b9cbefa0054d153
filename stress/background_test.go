package stress_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/scalar"
	"github.com/weir/weir/stream"
)

func TestTheDriverIsNeverGivenCodeToRunOnItsOwnThreads(t *testing.T) {
	for fn := range cuda.NumFuncs {
		require.NotRegexp(t, "HostFunc|Callback|HostNode|UserObject|Notification", fn.String())
	}
}

// remembering notes the blocks that it gives, so that a dropped buffer's can be freed.
type remembering struct {
	mr.Resource
	blocks []mr.Block
}

func (r *remembering) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	b, err := r.Resource.Allocate(size, s)
	r.blocks = append(r.blocks, b)
	return b, err
}

// The memory packages run code in the background in two ways: a stream's
// callbacks, and the collector's reports of leaks. Each is used here for all that
// the foreground is doing at the same time, so that "go test -race" can judge.
func TestBackgroundGoroutinesShareAStackWithTheForegroundOnAndOff(t *testing.T) {
	const rounds = 30
	for _, on := range []struct{ callbacks, leaks bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", on), func(t *testing.T) {
			testenv.Each(t, func(t *testing.T, d *device.Device) {
				before := goleak.IgnoreCurrent()
				st, err := stack.Build(d, "track > stats > binning > arena")
				r, s := testenv.Keep(t, st, err), testenv.Stream(t, d)
				var done atomic.Int32
				handle := func() {
					n := done.Load()
					x, err := scalar.New(n, s, r)
					if assert.NoError(t, err) {
						got, err := x.Value(t.Context(), s)
						assert.Equal(t, n, got)
						trimmer, _ := mr.As[mr.Trimmer](r)
						_, trimErr := trimmer.Trim(0)
						assert.NoError(t, errors.Join(err, trimErr, x.Close()))
					}
					done.Add(1)
				}
				want, dropped := int32(0), &remembering{Resource: r}
				d.OnLeak(func(device.Leak) { handle() })
				var order []int // has no lock: a stream's callbacks run one after another
				var callbacks sync.WaitGroup
				for i := range rounds {
					if on.callbacks {
						want++
						callbacks.Add(1)
						require.NoError(t, s.AfterFunc(func(err error) {
							defer callbacks.Done()
							assert.NoError(t, err)
							handle()
							order = append(order, i)
						}))
					}
					if on.leaks && i%10 == 0 {
						want++
						_, err := buffer.New[byte](100, s, dropped)
						require.NoError(t, err)
						runtime.GC()
					}
					want++
					handle()
				}
				callbacks.Wait()
				require.Eventually(t, func() bool { runtime.GC(); return done.Load() == want }, time.Minute, time.Millisecond)
				require.IsIncreasing(t, order)
				testenv.Free(t, r, s, dropped.blocks...)
				goleak.VerifyNone(t, before) // with the stream and the stack still open
			})
		})
	}
}
