package image_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/driver/image"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/test/modules"
)

var binaries = []string{"sm80.cubin", "sm90.cubin", "lz4.fatbin", "zstd.fatbin"}

func TestEachFormGivesTheCodeThatTheCardWouldTake(t *testing.T) {
	for _, c := range []struct {
		file               string
		capability         int
		fits, machine, ptx bool
		targets            string
	}{
		{"sm80.cubin", 86, true, true, false, "sm_80"},
		{"sm80.cubin", 90, false, true, false, "sm_80"},
		{"sm90.cubin", 90, true, true, false, "sm_90"},
		{"lz4.fatbin", 89, true, true, true, "compute_70 sm_70 sm_86"},
		{"lz4.fatbin", 80, true, false, true, "compute_70 sm_70 sm_86"},
		{"zstd.fatbin", 120, true, true, true, "compute_75 sm_120"},
		{"zstd.fatbin", 70, false, true, true, "compute_75 sm_120"},
	} {
		data := modules.Read(t, c.file)
		require.True(t, image.IsBinary(data))
		require.EqualValues(t, len(data), image.Length((*[image.HeaderBytes]byte)(data)), c.file)
		got, err := image.Read(data, c.capability)
		require.NoError(t, err)
		assert.Equal(t, c.fits, got.Fits, c)
		assert.Equal(t, c.ptx, strings.Contains(got.PTX, ".entry filter("), c)
		assert.ElementsMatch(t, strings.Fields(c.targets), got.Targets, c)
		assert.Equal(t, c.machine, got.Kernels != nil, c)
		if c.machine {
			assert.Equal(t, []image.Param{{0, 8}, {8, 8}, {16, 4}, {20, 4}, {24, 16}}, got.Kernels["filter"], c)
			assert.Equal(t, []image.Param{{0, 8}, {8, 4}}, got.Kernels["reverse"], c)
			assert.ElementsMatch(t, []image.Variable{{"taps", 12, make([]byte, 12)}, {"launches", 4, []byte{100, 0, 0, 0}}}, got.Variables, c)
		}
	}
}

func TestParametersOfOver4KiBAreRead(t *testing.T) {
	got, err := image.Read(modules.Read(t, "sm90.cubin"), 90)
	require.NoError(t, err)
	assert.Equal(t, []image.Param{{0, 8}, {8, 5000}}, got.Kernels["wide"])
}

func TestAnImageThatIsCutShortIsRefused(t *testing.T) {
	for _, name := range binaries {
		data := modules.Read(t, name)
		for size := range len(data) {
			_, err := image.Read(data[:size], 80)
			require.ErrorContains(t, err, "cut short", "%d bytes of %s", size, name)
		}
	}
}

func TestAProgramIsNotACubin(t *testing.T) {
	self, err := os.ReadFile(os.Args[0])
	if err != nil || !image.IsBinary(self) {
		t.Skip("the test is not an ELF file here")
	}
	_, err = image.Read(self, 80)
	require.ErrorContains(t, err, "not a cubin")
}

func FuzzRead(f *testing.F) {
	for _, name := range binaries {
		data := modules.Read(f, name)
		f.Add(data)
		for at := 4; at < 128; at += 3 {
			damaged := slices.Clone(data)
			damaged[at] ^= 0xff
			f.Add(damaged)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := image.Read(data, 86); err != nil {
			require.ErrorIs(t, err, errs.ErrInvalid)
		}
	})
}
