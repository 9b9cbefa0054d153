package ipc

// Handles, and the files behind them.
//
// CUDA's own handle names a whole allocation, and stays good after a pool has given
// the block to someone else. Nor does CUDA say who has imported it. So an export is
// a small file, and the Handle is its name. An importer holds a shared lock on the
// file, and the exporter removes it under an exclusive one. The kernel drops the
// lock of a process that dies.

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/gofrs/flock"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// Handle names an export to the other processes of a machine. It is one word of ASCII.
type Handle string

// ErrStale means that a handle's export has ended. It is a device.ErrInvalid too.
var ErrStale = errs.Invalid("the handle is stale")

const prefix = "weir-ipc-"

var wellFormed = regexp.MustCompile("^" + prefix + "[A-Z2-7]{26,64}$")

// offer is what an export's file says.
type offer struct {
	Process       string
	Card          string // its UUID
	Memory, Event driver.IPCHandle
	Offset, Size  int // in the driver's allocation
}

// self tells this process from others, as its ID cannot among containers.
var self = rand.Text()

// processOf also tells apart the processes of a simulator, each of which has a driver.
func processOf(d *core.Device) string { return fmt.Sprintf("%s %p", self, d.GPU().Driver()) }

// path is beside the files that CUDA makes for its shared events. Off Linux there is only the simulator.
func (h Handle) path() string {
	if runtime.GOOS != "linux" {
		return filepath.Join(os.TempDir(), string(h))
	}
	return "/dev/shm/" + string(h)
}

func (h Handle) lock() *flock.Flock { return flock.New(h.path(), flock.SetFlag(os.O_RDONLY)) }

func publish(o offer) (Handle, error) {
	h := Handle(prefix + rand.Text())
	data, err := json.Marshal(o)
	if err == nil {
		err = os.WriteFile(h.path(), data, 0o600)
	}
	return h, err
}

// revoke removes the file, unless a process has subscribed to it.
func revoke(h Handle) error {
	lock := h.lock()
	switch locked, err := lock.TryLock(); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !locked:
		return fmt.Errorf("the export is %w by a process that has imported it", errs.ErrInUse)
	}
	return errors.Join(os.Remove(h.path()), lock.Unlock())
}

// subscribe reads the file, which stays until the lease is unlocked.
func subscribe(h Handle) (o offer, lease *flock.Flock, err error) {
	h = Handle(strings.TrimSpace(string(h)))
	if !wellFormed.MatchString(string(h)) {
		return o, nil, errs.Invalid("%.60q is not a handle from Exported.Handle", h)
	}
	lease = h.lock()
	locked, err := lease.TryRLock()
	if locked {
		var data []byte
		if data, err = os.ReadFile(h.path()); err == nil { // by name, as it may have gone before it was locked
			err = json.Unmarshal(data, &o)
		}
	}
	switch {
	case locked && err == nil:
		return o, lease, nil
	case err == nil || errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w: its export has closed, or is in a process that does not share %s", ErrStale, filepath.Dir(h.path()))
	default:
		err = fmt.Errorf("reading an export: %w", err)
	}
	return o, nil, errs.Also(err, lease.Unlock())
}
