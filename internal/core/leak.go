package core

import (
	"fmt"
	"strings"
)

// Leak is a container that became unreachable without being closed.
type Leak struct {
	Bytes int
	Stack string
}

// keptLeaks is how many leaks a device remembers for Close to name.
const keptLeaks = 8

// OnLeak sets the function that hears of leaks.
func (d *Device) OnLeak(fn func(Leak)) {
	d.mu.Lock()
	d.onLeak = fn
	d.mu.Unlock()
}

// ReportLeak records a leak, and passes it on.
func (d *Device) ReportLeak(l Leak) {
	d.mu.Lock()
	d.leakCount++
	if d.leakCount <= keptLeaks {
		d.leaks = append(d.leaks, l)
	}
	fn := d.onLeak
	d.mu.Unlock()
	if fn != nil {
		fn(l)
	}
}

// describeLeaks needs d.mu.
func (d *Device) describeLeaks() string {
	if d.leakCount == 0 {
		return ""
	}
	var b strings.Builder
	fmt.Fprintf(&b, "; containers dropped without Close (%d)", d.leakCount)
	for _, l := range d.leaks {
		fmt.Fprintf(&b, "\n%d bytes, made at:\n%s", l.Bytes, l.Stack)
	}
	return b.String()
}
