package host_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/host"
	"github.com/weir/weir/internal/hostmem"
)

func TestFreeingEveryOtherOfManyBlocksTakesFewMappings(t *testing.T) {
	for size, count := range map[int]int{4: 140_000, 4096: 140_000, 100_000: 2000} {
		b := host.New()
		blocks := make([]uint64, count)
		var err error
		for i := 0; i < count && err == nil; i++ {
			blocks[i], err = b.Alloc(driver.Device, size)
		}
		for first := range 2 {
			for i := first; i < count && err == nil; i += 2 {
				err = b.Free(driver.Device, blocks[i], size)
			}
			require.NoError(t, err)
			if maps, err := os.ReadFile("/proc/self/maps"); err == nil {
				require.Less(t, bytes.Count(maps, []byte("\n")), 900)
			}
		}
	}
}

func TestBlocksAreAlignedZeroedAndApart(t *testing.T) {
	type block struct {
		addr uint64
		size int
		mark byte
	}
	b, random := host.New(), rand.New(rand.NewPCG(1, 2))
	var live []block
	for step := 0; step < 2000 || len(live) > 0; step++ {
		if step < 2000 && (len(live) == 0 || random.IntN(5) < 3) {
			size := 1 + random.IntN(1<<random.IntN(18))
			addr, err := b.Alloc(driver.Device, size)
			require.NoError(t, err)
			require.Zero(t, addr%256)
			require.Equal(t, size, bytes.Count(hostmem.Slice[byte](addr, size), []byte{0}))
			live = append(live, block{addr, size, byte(1 + step%255)})
			require.NoError(t, b.Access(addr, size, func(mem []byte) { copy(mem, bytes.Repeat([]byte{byte(1 + step%255)}, size)) }))
			require.ErrorIs(t, b.Access(addr, size+1, func(mem []byte) { clear(mem) }), errs.ErrInvalid, "a fill ran on into the next block")
			continue
		}
		i := random.IntN(len(live))
		x := live[i]
		require.Equal(t, x.size, bytes.Count(hostmem.Slice[byte](x.addr, x.size), []byte{x.mark}))
		require.NoError(t, b.Free(driver.Device, x.addr, x.size))
		live[i], live = live[len(live)-1], live[:len(live)-1]
	}
}

func TestAdoptedRangesMayOverlap(t *testing.T) {
	b := host.New()
	addr, err := hostmem.Map(4096)
	require.NoError(t, err)
	defer func() { require.NoError(t, hostmem.Unmap(addr, 4096)) }()
	forgetAll, forgetPart := b.Adopt(addr, 100), b.Adopt(addr+10, 10)
	require.NoError(t, b.Access(addr+15, 85, func(mem []byte) { clear(mem) }))
	require.ErrorIs(t, b.Access(addr+15, 86, func(mem []byte) { clear(mem) }), errs.ErrInvalid)
	forgetAll()
	require.NoError(t, b.Access(addr+15, 5, func(mem []byte) { clear(mem) }))
	require.ErrorIs(t, b.Access(addr+15, 6, func(mem []byte) { clear(mem) }), errs.ErrInvalid)
	forgetPart()
	require.ErrorIs(t, b.Access(addr+15, 5, func(mem []byte) { clear(mem) }), errs.ErrInvalid)
}

func TestUntouchedBlocksAreNotCountedAsFree(t *testing.T) {
	b := host.New()
	_, total, err := b.Memory()
	require.NoError(t, err)
	size := total / 4 * 3
	addr, err := b.Alloc(driver.Device, size)
	if err != nil {
		t.Skip("this system does not promise so much:", err)
	}
	free, _, err := b.Memory()
	require.NoError(t, err)
	require.LessOrEqual(t, free, total-size)
	require.NoError(t, b.Free(driver.Device, addr, size))
}
