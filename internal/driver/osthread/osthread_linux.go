package osthread

import "syscall"

// Current returns the caller's thread.
func Current() ID { return ID(syscall.Gettid()) }
