//go:build !linux

package main

import "os"

func resident(*os.ProcessState) float64 { return missing }
