package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// standIn is as much of PyTorch as the script uses. It checks the matrix that it is sent.
const standIn = `
from unittest.mock import MagicMock
__version__, int32, float64 = "0.1", "i", "d"
cuda, ones, zeros_like, mv = MagicMock(), MagicMock(), MagicMock(), MagicMock()
def frombuffer(raw, dtype):
    return MagicMock(cuda=lambda: memoryview(raw).cast(dtype))
def sparse_csr_tensor(offsets, columns, values, size):
    assert size == (216, 216) and offsets[216] == len(columns) == len(values) and sum(values) == 216
`

func TestEveryTableOnTheSimulator(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "torch.py"), []byte(standIn), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "cupy.py"), []byte("raise ImportError"), 0o600))
	t.Setenv("PYTHONPATH", folder)
	var out strings.Builder
	require.NoError(t, run(t.Context(), []string{"-device", "sim", "-rows", "216"}, &out))

	require.Contains(t, out.String(), "This is the simulator")
	rows := []string{"Device-to-device copy", "SpMV", "Galerkin", "cuMemAlloc", "cuMemAllocAsync", "pool", "arena", "poisson3d:6", "aniso2d:15"}
	if exec.Command("python3", "--version").Run() == nil {
		rows = append(rows, "torch 0.1")
		require.Contains(t, out.String(), "cupy: not installed")
	}
	for _, row := range rows {
		require.Regexp(t, `(?m)^\| `+row+`( \| [0-9.e+]+[%×]?)+ \|$`, out.String())
	}
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{"-device host": "not a GPU", "-rows 5": "at least 216", "sim": "unexpected argument"} {
		require.ErrorContains(t, run(t.Context(), strings.Fields(args), io.Discard), want)
	}
}
