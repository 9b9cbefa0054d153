//go:build !mpi || !cgo

package mpi

import "os"

func open(Threads) (session, error) { return nil, ErrUnavailable }

func exit(code int) { os.Exit(code) }
