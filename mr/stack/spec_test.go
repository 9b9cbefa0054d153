package stack_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
)

func TestASpecAsPeopleTypeItPrintsBackClean(t *testing.T) {
	t.Setenv("WEIR_MEMORY", "")
	t.Chdir(t.TempDir())
	d := sim.Test(t, sim.Options{}).Device(0)
	for spec, want := range map[string]string{
		"":                                 "pool > device",
		"device":                           "device",
		"POOL":                             "pool > device",
		"\tpool ( )>Virtual\r\n":           "pool > virtual",
		"Pool(Initial = 1 mib,MAX=2GB,)":   "pool(initial=1 mib, max=2GB) > device",
		"limit(8GiB) > pool(1%, max=50 %)": "limit(max=8GiB) > pool(initial=1%, max=50 %) > device",
		"binning(sizes=256+1KiB..4KiB)":    "binning(sizes=256+1KiB..4KiB) > device",
		"track(stacks=No) > async(threshold=0, initial=100)": "track(stacks=No) > async(threshold=0, initial=100)",
		"log(path=my run.csv, flush=on)":                     "log(path=my run.csv, flush=on) > device",
		"log('a (1), b=c.csv')":                              `log(path="a (1), b=c.csv") > device`,
		`log(path="it's.csv")`:                               `log(path="it's.csv") > device`,
	} {
		require.Equal(t, want, build(t, d, spec).String(), spec)
		require.Equal(t, want, build(t, d, want).String())
	}
	require.FileExists(t, "a (1), b=c.csv")
}

func TestSizesTakeUnitsAndPercentages(t *testing.T) {
	d := sim.Test(t, sim.Options{Capacity: 1 << 30}).Device(0)
	for text, want := range map[string]int{
		"4096": 4096, "4kib": 4096, "4 KiB": 4096, "64kB": 64000, "1.5MiB": 3 << 19, "16M": 16e6, "25%": 1 << 28, "0.1%": 1073664, "0": 0,
	} {
		r := build(t, d, "pool(initial="+text+")")
		p, ok := mr.As[*pool.Pool](r)
		require.True(t, ok)
		require.Equal(t, want, p.Stats().ReservedBytes, text)
		require.NoError(t, r.Close())
	}
}

func TestAMistakeHasItsColumnAndTheNearestName(t *testing.T) {
	t.Setenv("WEIR_LOG_FILE", "")
	d := testenv.Host(t)
	for spec, want := range map[string]string{
		"pol":                                 `column 1: unknown layer "pol"; did you mean "pool"?`,
		"stats > arnea":                       `column 9: unknown layer "arnea"; did you mean "arena"?`,
		"pool(initiel=1GiB)":                  `column 6: pool has no key "initiel"; did you mean "initial"?`,
		"pool(max=1GiB, max=2GiB)":            "column 16: max is given twice",
		"pool(max=lots)":                      `column 10: max: "lots" is not a size`,
		"pool(max=-1)":                        `column 10: max: "-1" is not a size`,
		"pool(max=0)":                         `column 10: max: "0" allows nothing`,
		"pool(max=0.5)":                       `column 10: max: "0.5" is less than a byte`,
		"pool(max=99EiB)":                     `column 10: max: "99EiB" is not a size`,
		"pool(max=1,5GiB)":                    `column 12: expected key=value, not "5GiB"`,
		"pool(max='1,5GiB')":                  `column 10: max: "1,5GiB" is not a size`,
		"pool(max=101%)":                      "is not a percentage from 0 to 100",
		"pool(max=)":                          "column 10: max has no value",
		"pool(max)":                           `column 6: expected key=value, not "max"`,
		"pool(max=1GiB":                       `column 14: expected "," or ")", but the spec ends`,
		"pool(":                               `column 6: expected ")", but the spec ends`,
		"pool >":                              "column 7: expected the name of a layer, but the spec ends",
		"pool >> device":                      `column 7: expected the name of a layer, not '>'`,
		"pool device":                         `column 6: expected ">" between layers, not 'd'`,
		"device > pool":                       "column 1: device is a base, so it must come last",
		"stats(max=1)":                        "column 7: stats takes no arguments",
		"limit > pool":                        "column 1: limit needs max",
		"log(path='é.csv) > pool":             "column 10: this quote is never closed",
		"log(path=é.csv) > pol":               "column 19: unknown layer",
		"log > pool":                          "column 1: invalid argument: log: give a path",
		"stats > aligned(to=768)":             "column 9: invalid argument: aligned: 768 is not a power of two",
		"pool(initial=2KiB, max=1KiB)":        "column 1: invalid argument: pool: the initial size, 2048 bytes, is over the maximum",
		"pool(max=1MiB) > virtual":            "is under the 2097152 that it takes at a time",
		strings.Repeat("stats>", 33) + "pool": "column 193: a stack has at most 32 layers",
		strings.Repeat("x", 5000):             "at most 4096 bytes",
	} {
		_, err := stack.Build(d, spec)
		require.ErrorIs(t, err, device.ErrInvalid, spec)
		require.ErrorAs(t, err, new(*stack.SpecError), spec)
		require.ErrorContains(t, err, want)
	}
}

func TestAnEmptySpecReadsTheEnvironment(t *testing.T) {
	d := testenv.Host(t)
	t.Setenv("WEIR_MEMORY", "stats > arena")
	require.Equal(t, []string{"stats", "arena", "device"}, build(t, d, " ").Layers())
	require.Equal(t, "pool > device", build(t, d, "pool").String())
	t.Setenv("WEIR_MEMORY", "arna")
	require.ErrorContains(t, stack.Check(""), "$WEIR_MEMORY: bad memory spec: column 1")
}

func TestAStackThatCannotBeBuiltLeavesNothing(t *testing.T) {
	d := testenv.Host(t)
	_, err := stack.Build(d, "pool > async")
	require.ErrorIs(t, err, device.ErrUnsupported)
	_, err = stack.Build(d, "pool(initial=2MiB) > limit(max=1MiB) > pool(initial=4MiB)")
	require.ErrorIs(t, err, mr.ErrOutOfMemory)
	_, err = stack.Build(d, `log(path="`+filepath.Join(t.TempDir(), "no", "such.csv")+`") > pool(initial=4MiB)`)
	require.ErrorIs(t, err, os.ErrNotExist)
	require.Zero(t, d.Stats().Bytes)
	_, err = stack.Build(nil, "pool")
	require.ErrorIs(t, err, device.ErrInvalid)
}

func TestCloseReportsCorruptionAndStillClosesEveryLayer(t *testing.T) {
	d := testenv.Host(t)
	r, s := build(t, d, "guard > pool"), testenv.Stream(t, d)
	b := testenv.Allocate(t, r, 100, s)
	require.NoError(t, errors.Join(s.Fill(b.Ptr, 101, []byte{0}), r.Free(b, s)))
	require.ErrorIs(t, r.Close(), adapt.ErrCorrupted)
	require.Zero(t, d.Stats().Bytes)
}

func TestCloseNamesWhoLeakedWhenThereIsATracker(t *testing.T) {
	d := testenv.Host(t)
	r, s := build(t, d, "stats > track > pool"), testenv.Stream(t, d)
	b := testenv.Allocate(t, r, 100, s)
	require.ErrorContains(t, r.Close(), t.Name())
	testenv.Free(t, r, s, b, testenv.Allocate(t, r, 100, s))
}
