package machine

// Managed memory has one place here, so hints about it are only checked.

import "github.com/weir/weir/internal/cuda"

// checkHint checks the range in the first two arguments, and the device or host in argument i.
func (c *call) checkHint(i int) cuda.Result {
	if at := c.reach(c.word(0), c.word(1)); at == nil || at.kind != managed || c.word(1) == 0 {
		return cuda.InvalidValue
	}
	if to := int32(c.args[i]); to != cuda.DeviceCPU && c.device(to) == nil {
		return cuda.InvalidDevice
	}
	return cuda.Success
}

func (c *call) prefetch() cuda.Result {
	s, r := c.streamForWork(3)
	if s == nil {
		return r
	}
	if r := c.checkHint(2); r != cuda.Success {
		return r
	}
	if s.capture != nil {
		return c.spoil(s.capture, cuda.StreamCaptureUnsupported, "cannot be captured")
	}
	c.stats.Prefetches++
	return c.submit(s, task{})
}

func (c *call) advise() cuda.Result {
	if advice := uint32(c.args[2]); advice < cuda.AdviseSetReadMostly || advice > cuda.AdviseUnsetAccessedBy {
		return cuda.InvalidValue
	}
	return c.checkHint(3)
}
