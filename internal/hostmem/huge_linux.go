package hostmem

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Huge pages are the quickest to touch, except in a virtual machine that reports free memory to its
// hypervisor. There each free huge page has been given back, and is about 20 times as slow to touch, while
// the smaller free blocks have not, and only small pages can use them. Those add up to a few hundred
// MiB, so a mapping that would soon exhaust them is still better off with huge pages.
const worthFetching = 128 << 20

// hugeOrder is the logarithm of the 4 KiB pages in a huge one.
const hugeOrder = 9

var leastHuge = sync.OnceValue(func() int {
	order, _ := os.ReadFile("/sys/module/page_reporting/parameters/page_reporting_order") // a kernel without it reports nothing
	return leastHugeAt(string(order))
})

// leastHugeAt returns the smallest mapping that gets huge pages, given the order from which the
// kernel reports free blocks. Until a driver asks for reports, that is -1 or above hugeOrder.
func leastHugeAt(order string) int {
	var n uint
	if _, err := fmt.Sscan(order, &n); err == nil && n <= hugeOrder {
		return worthFetching
	}
	return HugePage
}

// adviseHuge asks for huge pages where they pay. A kernel without them refuses, at no loss.
func adviseHuge(b []byte) {
	if len(b) >= leastHuge() {
		_ = unix.Madvise(b, unix.MADV_HUGEPAGE)
	}
}
