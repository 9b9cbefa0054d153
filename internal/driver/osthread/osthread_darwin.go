package osthread

import "syscall"

// Current returns the caller's thread.
func Current() ID {
	id, _, _ := syscall.RawSyscall(syscall.SYS_THREAD_SELFID, 0, 0, 0)
	return ID(id)
}
