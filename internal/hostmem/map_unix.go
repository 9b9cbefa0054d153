//go:build unix

package hostmem

import "golang.org/x/sys/unix"

func mapPages(size int, commit bool) (uint64, error) { return mapAt(0, size, commit, 0) }

func mapAt(addr uint64, size int, commit bool, flags int) (uint64, error) {
	prot := unix.PROT_NONE
	if commit {
		prot = unix.PROT_READ | unix.PROT_WRITE
	}
	p, err := unix.MmapPtr(-1, 0, pointer(addr), uintptr(size), prot, flags|unix.MAP_PRIVATE|unix.MAP_ANON)
	return uint64(uintptr(p)), err
}

// Unmap gives back a whole range that Map or Reserve returned.
func Unmap(addr uint64, size int) error { return unix.MunmapPtr(pointer(addr), uintptr(size)) }

// Commit puts memory behind part of a reserved range.
func Commit(addr uint64, size int) error {
	_, err := mapAt(addr, size, true, unix.MAP_FIXED)
	if err == nil && size >= HugePage {
		adviseHuge(Slice[byte](addr, size))
	}
	return err
}

// Decommit undoes Commit, and keeps the addresses reserved.
func Decommit(addr uint64, size int) error {
	_, err := mapAt(addr, size, false, unix.MAP_FIXED)
	return err
}
