package hostmem

import "golang.org/x/sys/unix"

// Discard gives back the memory behind whole pages, which then read as zeros.
// Unlike Decommit, it never splits a mapping.
func Discard(addr uint64, size int) error {
	return unix.Madvise(Slice[byte](addr, size), unix.MADV_DONTNEED)
}
