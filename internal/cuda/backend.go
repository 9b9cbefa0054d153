package cuda

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pbnjay/memory"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// Backend is one device, in its primary context.
type Backend struct {
	table   Table
	info    driver.Info
	ordinal int
	device  uintptr
	context uintptr
	// What the card can do.
	canPrefetch, canMap, canPool bool

	pinned pinnedSet
	shared sharing

	calls      atomic.Uint64
	freesAsync atomic.Bool // FreeAsync has been called
	lost       atomic.Pointer[errs.LostError]

	mu         sync.Mutex // guards the rest
	frames     []*frame   // spare ones
	busy       int        // frames in use
	unreported error      // see undo
	closed     bool
}

var _ driver.GPU = (*Backend)(nil)

// Open retains the primary context of a device, which it names family:ordinal.
func Open(t Table, family string, ordinal int) (*Backend, error) {
	b := &Backend{table: t}
	b.pinned.limit = int(memory.TotalMemory())
	b.shared.pages, b.shared.pools = map[uint64]page{}, map[driver.Pool]struct{}{}
	err := b.withoutContext(func(f *frame) error {
		count, err := b.start(f)
		if err != nil {
			return err
		}
		if ordinal >= count {
			return fmt.Errorf("%w: there is no card %d, as the driver sees %d", errs.ErrNoDevice, ordinal, count)
		}
		if err := b.describe(f, family, ordinal); err != nil {
			return err
		}
		context, err := b.get(f, DevicePrimaryCtxRetain, b.device)
		if err != nil {
			// A card whose compute mode forbids contexts says only CUDA_ERROR_UNKNOWN.
			return fmt.Errorf("%s gives no context; check its compute mode and free memory with nvidia-smi: %w", b.info.Name, err)
		}
		b.context = uintptr(context)
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// List describes every device, and makes no context.
func List(t Table, family string) (infos []driver.Info, err error) {
	b := &Backend{table: t}
	err = b.withoutContext(func(f *frame) error {
		count, err := b.start(f)
		for i := 0; i < count && err == nil; i++ {
			if err = b.describe(f, family, i); err == nil {
				infos = append(infos, b.info)
			}
		}
		return err
	})
	return infos, errors.Join(err, b.Close())
}

func (b *Backend) withoutContext(op func(*frame) error) error {
	f, err := b.takeFrame()
	if err != nil {
		return err
	}
	defer b.putFrame(f)
	return op(f)
}

// start initialises the driver and counts its devices.
func (b *Backend) start(f *frame) (int, error) {
	r := b.raw(f, Init, 0)
	if r != Success && r != NoDevice {
		return 0, fmt.Errorf("%w: the NVIDIA driver does not start: %w", errs.ErrNoDevice, b.check(f, Init, r))
	}
	if r == Success {
		if count, err := b.get(f, DeviceGetCount); err != nil || count > 0 {
			return int(count), err
		}
	}
	return 0, fmt.Errorf("%w: the NVIDIA driver is installed but sees no card; check nvidia-smi and CUDA_VISIBLE_DEVICES", errs.ErrNoDevice)
}

func (b *Backend) describe(f *frame, family string, ordinal int) (err error) {
	get := func(fn Func, args ...uintptr) (v uint64) {
		if err == nil {
			v, err = b.get(f, fn, args...)
		}
		return v
	}
	attribute := func(a uintptr) int { return int(get(DeviceGetAttribute, a, b.device)) }
	b.ordinal = ordinal
	b.device = uintptr(get(DeviceGet, uintptr(ordinal)))
	b.info = driver.Info{
		Name:            fmt.Sprintf("%s:%d", family, ordinal),
		TotalBytes:      int(get(DeviceTotalMem, b.device)),
		Multiprocessors: attribute(AttrMultiprocessors),
		Major:           attribute(AttrMajor),
		Minor:           attribute(AttrMinor),
		DriverVersion:   int(get(DriverGetVersion)),
		SharedBytes:     attribute(AttrSharedOptIn),
	}
	b.canPrefetch = attribute(AttrConcurrentManaged) != 0
	b.canMap = attribute(AttrVirtualMemory) != 0
	b.canPool = attribute(AttrMemoryPools) != 0
	if err != nil {
		return err
	}
	return b.identify(f)
}

// identify reads the device's names, in the forms that nvidia-smi takes.
func (b *Backend) identify(f *frame) error {
	text := hostmem.Addr(&f.blob)
	if err := b.call(f, DeviceGetName, text, 256, b.device); err != nil {
		return err
	}
	b.info.Model = hostmem.String(uint64(text))
	if err := b.call(f, DeviceGetPCIBusID, text, 256, b.device); err != nil {
		return err
	}
	b.info.PCIAddress = strings.ToLower(hostmem.String(uint64(text)))
	if err := b.call(f, DeviceGetUUID, text, b.device); err != nil {
		return err
	}
	id := f.blob[:16]
	b.info.UUID = fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	return nil
}

// Info implements driver.Backend.
func (b *Backend) Info() driver.Info { return b.info }

// Driver implements driver.GPU.
func (b *Backend) Driver() any { return b.table }

// Calls implements driver.GPU.
func (b *Backend) Calls() uint64 { return b.calls.Load() }

// Lost implements driver.GPU.
func (b *Backend) Lost() *errs.LostError { return b.lost.Load() }

// Close releases the context. It never resets it: others may share it.
func (b *Backend) Close() error {
	f, err := b.takeFrame()
	if errors.Is(err, errs.ErrClosed) {
		return nil
	} else if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.frames = append(b.frames, f)
	b.busy--
	if b.busy > 0 {
		return fmt.Errorf("%s is %w by %d calls in progress", b.info.Name, errs.ErrInUse, b.busy)
	}
	if b.context != 0 {
		if err := errs.UnlessLost(b.call(f, DevicePrimaryCtxRelease, b.device)); err != nil {
			return err
		}
	}
	b.closed = true
	for _, f := range b.frames {
		err = errors.Join(err, hostmem.Unmap(uint64(hostmem.Addr(f)), hostmem.SizeOf[frame]()))
	}
	b.frames = nil
	return err
}

func (b *Backend) lacks(what string) error {
	return fmt.Errorf("%w: %s (%s) has no %s", errs.ErrUnsupported, b.info.Name, b.info.Model, what)
}
