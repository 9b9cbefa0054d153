package main

import (
	"os"
	"syscall"
)

// resident is the most memory that a finished process had in RAM, in bytes.
func resident(p *os.ProcessState) float64 {
	return float64(p.SysUsage().(*syscall.Rusage).Maxrss) * 1024
}
