package hostmem

import "golang.org/x/sys/unix"

// Discard gives back the memory behind whole pages, which then read as zeros.
// Unlike Decommit, it never splits a mapping.
func Discard(addr uint64, size int) error {
	return unix.Madvise(Slice[byte](addr, size), unix.MADV_DONTNEED)
}

// Prefault puts memory behind a mapped range in one call, which is about twice as quick as a
// fault for each page. It changes no contents. A kernel before 5.14 refuses, at no loss.
func Prefault(addr uint64, size int) {
	before := addr % uint64(unix.Getpagesize())
	_ = unix.Madvise(Slice[byte](addr-before, size+int(before)), unix.MADV_POPULATE_WRITE)
}

// adviseHuge asks for huge pages, which are the quickest to touch. A kernel without them refuses, at no loss.
func adviseHuge(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }
