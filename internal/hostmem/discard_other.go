//go:build !linux

package hostmem

// Discard gives back the memory behind whole pages, which then read as zeros.
func Discard(addr uint64, size int) error {
	if err := Decommit(addr, size); err != nil {
		return err
	}
	return Commit(addr, size)
}
