//go:build linux && (amd64 || arm64)

package cuda

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

func assertNoDevice(t *testing.T, err error, why string) {
	t.Helper()
	assert.ErrorIs(t, err, errs.ErrNoDevice)
	assert.ErrorContains(t, err, why)
}

func TestNoDriverIsSaidSo(t *testing.T) {
	_, err := load(filepath.Join(t.TempDir(), "libcuda.so.1"))
	assertNoDevice(t, err, "no NVIDIA driver is installed")
}

func TestADriverBeforeCUDA12IsSaidToBeOld(t *testing.T) {
	_, err := load(buildLibrary(t, "CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }"))
	assertNoDevice(t, err, "older than CUDA 12.0")
}

func TestFunctionsAreResolvedInTheirCUDA12Form(t *testing.T) {
	s := newStandIn(t)
	s.load(t)
	var want []string
	for fn := range NumFuncs {
		want = append(want, fmt.Sprintf(`cuGetProcAddress_v2 symbol="%v" cudaVersion=12000 flags=0`, fn))
	}
	assert.Equal(t, want, s.calls())
}

func TestAMissingFunctionIsNamed(t *testing.T) {
	s := newStandIn(t)
	for fn := range NumFuncs {
		// CUDA 12.0 succeeds with a null pointer; a driver may also return an error.
		s.lack(fn.String())
		_, err := load(s.path)
		assertNoDevice(t, err, fmt.Sprintf("does not provide %v ", fn))
	}
	s.expect(replies{"cuGetProcAddress_v2": uint64(NotFound)})
	_, err := load(s.path)
	assertNoDevice(t, err, "does not provide cuInit (error 500)")
}

func TestAMissingCardIsExplained(t *testing.T) {
	s := newStandIn(t)
	table := s.load(t)
	for _, c := range []struct {
		replies replies
		why     string
	}{
		{replies{"cuInit": uint64(NoDevice)}, "installed but sees no card"},
		{replies{"count": 0}, "installed but sees no card"},
		{replies{"cuInit": 803}, "does not start: cuInit: STAND_IN_ERROR (803)"},
		{replies{"count": 1}, "there is no card 1, as the driver sees 1"},
	} {
		s.expect(c.replies)
		_, err := Open(table, "cuda", 1)
		assertNoDevice(t, err, c.why)
		assert.NotContains(t, s.transcript(), "Ctx")
	}
}

func TestListingCardsMakesNoContext(t *testing.T) {
	s := newStandIn(t)
	table := s.load(t)
	s.expect(card)
	infos, err := List(table, "cuda")
	require.NoError(t, err)
	require.Len(t, infos, 2)
	assert.Equal(t, []string{"cuda:0", "cuda:1"}, []string{infos[0].Name, infos[1].Name})
	assert.Contains(t, s.calls(), "cuDeviceGet device=out ordinal=1")
	assert.NotContains(t, s.transcript(), "Ctx")
}

// loadReal fails unless every function resolves in NVIDIA's own library.
func loadReal(t *testing.T) Table {
	t.Helper()
	path := os.Getenv("WEIR_LIBCUDA")
	if path == "" {
		t.Skip(`set WEIR_LIBCUDA to a real libcuda.so.1, or run "make binding"`)
	}
	table, err := load(path)
	require.NoError(t, err)
	return table
}

func TestTheRealDriverHasEveryFunctionAndResult(t *testing.T) {
	table := loadReal(t)
	addresses := map[uintptr]Func{}
	for fn, addr := range table.(*library) {
		assert.NotContains(t, addresses, addr, "%v is the same function as %v", Func(fn), addresses[addr])
		addresses[addr] = Func(fn)
	}

	b := &Backend{table: table}
	require.NoError(t, b.withoutContext(func(f *frame) error {
		version, err := b.get(f, DriverGetVersion)
		assert.GreaterOrEqual(t, version, uint64(APIVersion))
		for _, c := range readABI(t).constants {
			result, _ := strconv.Atoi(c.value)
			if !c.result {
				continue
			}
			if b.raw(f, GetErrorName, uintptr(result), f.result(0)) == Success {
				assert.Equal(t, c.cName, hostmem.String(f.out[0]))
			} else {
				assert.True(t, c.newer && version < 13000, "the driver does not know %s", c.cName)
			}
		}
		return err
	}))
	require.NoError(t, b.Close())
}

func TestTheRealDriverWithNoCardSaysSo(t *testing.T) {
	table := loadReal(t)
	if _, err := os.Stat("/dev/nvidiactl"); err == nil {
		t.Skip("this machine has a card")
	}
	_, err := Open(table, "cuda", 0)
	assertNoDevice(t, err, "installed but sees no card")
	_, err = List(table, "cuda")
	assertNoDevice(t, err, "installed but sees no card")
}
