package amgx

import (
	"fmt"
	"strings"

	"github.com/weir/weir/mr/stack"
)

const (
	poolSize  = "device_mem_pool_size"
	poolLimit = "device_mem_pool_size_limit"
)

// memory returns the stack spec that the top level asks for.
func (s *scope) memory() string {
	if v := s.get("memory"); v != nil && v.text != "" {
		if err := stack.CheckStored(v.text); err != nil {
			s.fail(v.place, "%v", err)
		}
		for _, key := range []string{poolSize, poolLimit} {
			if v := s.values[key]; v != nil {
				v.idle = overruled
			}
		}
		return v.text
	}
	if s.values[poolSize] == nil && s.values[poolLimit] == nil {
		return ""
	}

	const most = 1 << 53
	initial, limit := s.whole(poolSize, 0, 0, most), s.whole(poolLimit, 0, 0, most)
	if limit > 0 {
		initial = min(initial, limit)
	}
	var arguments []string
	if initial > 0 {
		arguments = append(arguments, "initial="+size(initial))
	}
	if limit > 0 {
		arguments = append(arguments, "max="+size(limit))
	}
	if arguments == nil {
		return "pool > device"
	}
	return "pool(" + strings.Join(arguments, ", ") + ") > device"
}

// size writes a positive number of bytes exactly, in the largest unit that allows.
func size(n int) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for len(units) > 1 && n%1024 == 0 {
		n, units = n/1024, units[1:]
	}
	return fmt.Sprint(n, units[0])
}
