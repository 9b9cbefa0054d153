package osthread

import "golang.org/x/sys/windows"

// Current returns the caller's thread.
func Current() ID { return ID(windows.GetCurrentThreadId()) }
