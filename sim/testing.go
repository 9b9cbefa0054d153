package sim

import (
	"os"
	"strconv"
	"strings"
)

// TB is the part of testing.TB that Test needs.
type TB interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Test starts a simulator that closes when the test ends, and fails the test
// on any Finding or leak. $WEIR_SIM_SEED, if set, replaces o.Seed; a test that
// fails under a seed prints it.
func Test(t TB, o Options) *GPU {
	if t == nil {
		return nil
	}
	t.Helper()
	if text := strings.TrimSpace(os.Getenv("WEIR_SIM_SEED")); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatalf("sim: WEIR_SIM_SEED is %q, which is not a whole number from 0 to 2^64-1", text)
			return nil
		}
		o.Seed = seed
	}
	if o.Stdout == nil {
		o.Stdout = logWriter{t}
	}
	g, err := New(o)
	if err != nil {
		t.Fatalf("sim: %v", err)
		return nil
	}
	t.Cleanup(func() {
		t.Helper()
		if err := g.Close(); err != nil {
			t.Errorf("sim: %v", err)
		}
		if o.Seed != 0 && t.Failed() {
			t.Logf("sim: replay this schedule with WEIR_SIM_SEED=%d", o.Seed)
		}
	})
	return g
}

type logWriter struct{ t TB }

func (w logWriter) Write(text []byte) (int, error) {
	w.t.Logf("%s", text)
	return len(text), nil
}
