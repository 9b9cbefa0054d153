// Package osthread names the operating-system thread that the caller runs on.
// The answer is stable only under runtime.LockOSThread.
package osthread

// ID identifies a thread for as long as it lives. It is never zero.
type ID uint64
