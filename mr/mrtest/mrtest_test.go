package mrtest_test

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/mrtest"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/stream"
)

// cache keeps freed blocks by size, and has a switch for each way to get that wrong.
type cache struct {
	mr.Resource
	upstream          *pool.Pool
	overlaps, leaking bool
	waitFor           func(b keptBlock, s *stream.Stream) stream.Mark // before s gets b

	mu     sync.Mutex
	kept   map[int][]keptBlock
	live   map[device.Ptr]mr.Block
	latest stream.Mark // of any free
}

type keptBlock struct {
	mr.Block
	freed stream.Mark
	on    *stream.Stream
}

func (c *cache) get(size int, s *stream.Stream) (device.Ptr, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var b mr.Block
	var err error
	if list := c.kept[size]; len(list) > 0 {
		b, c.kept[size] = list[0].Block, list[1:]
		err = s.WaitMark(c.waitFor(list[0], s))
	} else if c.overlaps {
		b, err = c.upstream.Allocate((size+1)/2, s)
	} else {
		b, err = c.upstream.Allocate(size, s)
	}
	if errors.Is(err, mr.ErrOutOfMemory) {
		err = errors.Join(err, c.flush())
	}
	c.live[b.Ptr] = b
	return b.Ptr, err
}

func (c *cache) put(p device.Ptr, size int, s *stream.Stream) error {
	freed, err := s.Mark()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept[size], c.latest = append(c.kept[size], keptBlock{c.live[p], freed, s}), freed
	return err
}

func (c *cache) flush() error {
	s := stream.Default(c.Space().Device)
	for size, list := range c.kept {
		for _, b := range list {
			_ = s.WaitMark(b.freed) // fails only on a lost device
			if err := c.upstream.Free(b.Block, s); err != nil {
				return err
			}
		}
		delete(c.kept, size)
	}
	return nil
}

// skipping has a cache leave out the waits that skip picks.
func skipping(skip func(b keptBlock, s *stream.Stream) bool) func(*cache) {
	return func(c *cache) {
		c.waitFor = func(b keptBlock, s *stream.Stream) stream.Mark {
			if skip(b, s) {
				return stream.Mark{}
			}
			return b.freed
		}
	}
}

func isDefault(s *stream.Stream) bool { return s == stream.Default(s.Device()) }

// Upstream lets mr.As find the Owner.
func (c *cache) Upstream() mr.Resource { return c.Resource }

// closable adds a Close that gives the kept blocks back.
type closable struct {
	*cache
	closed bool
}

func (c *closable) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	if c.closed {
		return mr.Block{}, device.ErrClosed
	}
	return c.cache.Allocate(size, s)
}

func (c *closable) Close() error {
	if r, _ := mr.As[mr.Reporter](c); r.Stats().LiveBlocks > 0 {
		return device.ErrInUse
	}
	c.closed = true
	if c.leaking {
		return nil
	}
	return errors.Join(c.flush(), c.upstream.Close())
}

func caches(breakIt func(*cache)) mrtest.Factory {
	return func(d *device.Device) (mr.Resource, error) {
		p, err := pool.New(mr.NewDevice(d), pool.Options{})
		if err != nil {
			return nil, err
		}
		c := &cache{upstream: p, kept: map[int][]keptBlock{}, live: map[device.Ptr]mr.Block{}}
		c.waitFor = func(b keptBlock, _ *stream.Stream) stream.Mark { return b.freed }
		breakIt(c)
		c.Resource, err = mr.FromFuncs(p.Space(), c.get, c.put)
		return &closable{cache: c}, err
	}
}

var small = mrtest.Options{MaxSize: 8 << 10}

func TestASoundResourceOfAUsersOwnPasses(t *testing.T) {
	mrtest.Run(t, caches(func(*cache) {}), small)
}

func TestBrokenResourcesFail(t *testing.T) {
	if os.Getenv("WEIR_TEST_DEVICE") != "" {
		t.Setenv("WEIR_TEST_DEVICE", "sim") // real races and overruns are not for a real card
	}
	for name, c := range map[string]struct {
		breakIt func(*cache)
		want    []string
	}{
		"overlapping":     {func(c *cache) { c.overlaps = true }, []string{"sim/overlap: live blocks overlap"}},
		"ignores streams": {skipping(func(keptBlock, *stream.Stream) bool { return true }), []string{"sim/reuse on another stream: data lost", "sim/reuse of a stream's handle: data lost"}},
		"leaking":         {func(c *cache) { c.leaking = true }, []string{"sim/sizes: after the resource had closed", "still in use"}},
		"trusts a free on the default stream": {
			skipping(func(b keptBlock, _ *stream.Stream) bool { return isDefault(b.on) }),
			[]string{"sim/reuse on another stream: data lost"},
		},
		"trusts the default stream to wait by itself": {
			skipping(func(_ keptBlock, s *stream.Stream) bool { return isDefault(s) }),
			[]string{"sim/frees on several streams: data lost"},
		},
		"keeps one mark for all frees": {
			func(c *cache) { c.waitFor = func(keptBlock, *stream.Stream) stream.Mark { return c.latest } },
			[]string{"sim/frees on several streams: data lost"},
		},
		"lets one stream's wait count for all": {
			func(c *cache) {
				waiter := map[*stream.Stream]*stream.Stream{}
				skipping(func(b keptBlock, s *stream.Stream) bool {
					waiter[b.on] = cmp.Or(waiter[b.on], s)
					return waiter[b.on] != s
				})(c)
			},
			[]string{"sim/frees on several streams: data lost"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			err := mrtest.Check(caches(c.breakIt), small)
			for _, want := range c.want {
				require.ErrorContains(t, err, want)
			}
		})
	}
}

func TestAResourceThatRunsNowhereDoesNotPass(t *testing.T) {
	err := mrtest.Check(func(*device.Device) (mr.Resource, error) { return nil, device.ErrUnsupported }, small)
	require.ErrorIs(t, err, device.ErrUnsupported)
	require.ErrorIs(t, mrtest.Check(nil, small), device.ErrInvalid)
}
