package core

import (
	"math"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// Copy2D queues a copy of rows. They may interleave, but not overlap.
func (s *Stream) Copy2D(c driver.Copy2D) error {
	pitch := max(c.DstPitch, c.SrcPitch)
	switch {
	case c.Width < 0 || c.Height < 0:
		return errs.Invalid("cannot copy %d rows of %d bytes", c.Height, c.Width)
	case c.Width == 0 || c.Height == 0:
		return s.Ready(s.dev)
	case min(c.DstPitch, c.SrcPitch) < c.Width:
		return errs.Invalid("rows of %d bytes cannot start %d bytes apart", c.Width, min(c.DstPitch, c.SrcPitch))
	case c.Height-1 > (math.MaxInt-c.Width)/pitch:
		return errs.Invalid("cannot copy %d rows that start %d bytes apart", c.Height, pitch)
	case (c.Height == 1 || pitch == c.Width) && !c.Pinned:
		return s.Copy(c.Dst, c.Src, c.Width*c.Height)
	case rowsOverlap(c):
		return errs.Invalid("the rows at %#x overlap those at %#x", c.Src, c.Dst)
	}
	return s.Queue("a copy", MayCapture, func(h driver.Stream) error { return s.dev.backend.Copy2D(c, h) })
}

// rowsOverlap walks both sets of rows in order of address.
func rowsOverlap(c driver.Copy2D) bool {
	type rows struct{ at, pitch, left uint64 }
	width := uint64(c.Width)
	low, high := rows{c.Dst, uint64(c.DstPitch), uint64(c.Height)}, rows{c.Src, uint64(c.SrcPitch), uint64(c.Height)}
	for steps := 0; ; steps++ {
		if low.at > high.at {
			low, high = high, low
		}
		gap := high.at - low.at
		if gap < width {
			return true
		}
		// Skip the rows that end before the other's starts. With one pitch, the gaps then repeat.
		skip := (gap-width)/low.pitch + 1
		if skip >= low.left || low.pitch == high.pitch && steps > 1 {
			return false
		}
		low.at, low.left = low.at+skip*low.pitch, low.left-skip
	}
}
