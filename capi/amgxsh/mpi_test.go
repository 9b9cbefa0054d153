//go:build mpi && linux && cgo

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/internal/test/cclient"
	"github.com/weir/weir/internal/test/ranks"
)

func TestACClientUnderMPI(t *testing.T) {
	if !mpi.Launched() { // the ranks inherit the parent's
		t.Setenv("SCRATCH", t.TempDir())
	}
	out, err := ranks.Job(t, 3, func() {
		var flags []byte
		if !strings.HasSuffix(os.Getenv("CC"), "mpicc") {
			var err error
			flags, err = exec.Command("pkg-config", "--cflags", "--libs", "mpi").Output()
			require.NoError(t, err)
		}
		cclient.Run(t, "ranks.c", strings.Fields(string(flags))...)
	})
	require.NoError(t, err, "%s", out)
}
