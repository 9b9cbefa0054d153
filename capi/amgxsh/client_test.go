//go:build linux && cgo

package main

import (
	"testing"

	"github.com/weir/weir/internal/test/cclient"
)

func TestACClient(t *testing.T) {
	t.Setenv("SCRATCH", t.TempDir())
	cclient.Run(t, "serial.c")
}
