package machine

// limits are those of one multiprocessor, from the CUDA programming guide's table.
type limits struct {
	threads, blocks int // resident
	blockShared     int // the most shared memory that one block can opt in to
	reserved        int // shared memory that the system takes for each block
}

func (m *Machine) limits() limits {
	const kib = 1 << 10
	switch c := m.capability(); {
	case c < 70:
		return limits{2048, 32, 48 * kib, 0}
	case c < 75:
		return limits{2048, 32, 96 * kib, 0}
	case c < 80:
		return limits{1024, 16, 64 * kib, 0}
	case c == 80:
		return limits{2048, 32, 163 * kib, kib}
	case c == 87:
		return limits{1536, 16, 163 * kib, kib}
	case c < 90 || c >= 120:
		return limits{1536, 16, 99 * kib, kib}
	}
	return limits{2048, 32, 227 * kib, kib}
}
