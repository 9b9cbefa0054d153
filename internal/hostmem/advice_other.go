//go:build !linux

package hostmem

// Discard gives back the memory behind whole pages, which then read as zeros.
func Discard(addr uint64, size int) error {
	if err := Decommit(addr, size); err != nil {
		return err
	}
	return Commit(addr, size)
}

// Prefault does nothing here: each page faults when it is first touched.
func Prefault(uint64, int) {}

func adviseHuge([]byte) {}
