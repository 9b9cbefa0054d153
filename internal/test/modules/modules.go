// Package modules holds one small CUDA program in each form that a device can load.
// testdata/build makes the binary ones again.
package modules

import (
	"embed"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed testdata
var files embed.FS

// Read returns a file of testdata.
func Read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := files.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}
