package ipc

// Handles, and the files behind them.
//
// CUDA's own handle names a whole allocation, and stays good after a pool has given
// the block to someone else. Nor does CUDA say who has imported it. So an export is
// a small file, and the Handle is its name. An importer holds a shared lock on the
// file, and the exporter removes it under an exclusive one. The kernel drops the
// lock of a process that dies, so the exporter shows that it lives by locking a second file.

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

func (h Handle) ownerPath() string { return h.path() + ".owner" }

func lockOn(path string) *flock.Flock { return flock.New(path, flock.SetFlag(os.O_RDONLY)) }

// publish writes the files of a new handle, and locks the owner's.
func publish(o offer) (h Handle, owner *flock.Flock, err error) {
	data, err := json.Marshal(o)
	if err != nil {
		return "", nil, err
	}
	h = Handle(prefix + rand.Text())
	owner = flock.New(h.ownerPath())
	if err := owner.Lock(); err != nil {
		return "", nil, err
	}
	return h, owner, os.WriteFile(h.path(), data, 0o600)
}

// revoke removes the files, unless a process has subscribed to them.
func revoke(h Handle, owner *flock.Flock) error {
	lock := lockOn(h.path())
	switch locked, err := lock.TryLock(); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !locked:
		return fmt.Errorf("the export is %w by a process that has imported it", errs.ErrInUse)
	}
	// Unlike Remove, RemoveAll takes a file that has gone already.
	return errors.Join(os.RemoveAll(h.path()), lock.Unlock(), owner.Unlock(), os.RemoveAll(h.ownerPath()))
}

// read returns the offer of a live process. It goes by name, as the file may have gone before it was locked.
func (h Handle) read() (o offer, err error) {
	owner := lockOn(h.ownerPath())
	switch ended, err := owner.TryRLock(); {
	case err != nil:
		return o, err
	case ended:
		return o, errs.Also(fmt.Errorf("%w: the process that exported it has ended", ErrStale), owner.Unlock())
	}
	data, err := os.ReadFile(h.path())
	if err == nil {
		err = json.Unmarshal(data, &o)
	}
	return o, err
}

// subscribe reads the file, which stays until the lease is unlocked.
func subscribe(h Handle) (o offer, lease *flock.Flock, err error) {
	h = Handle(strings.TrimSpace(string(h)))
	if !wellFormed.MatchString(string(h)) {
		return o, nil, errs.Invalid("%.60q is not a handle from Exported.Handle", h)
	}
	lease = lockOn(h.path())
	locked, err := lease.TryRLock()
	if locked {
		o, err = h.read()
	}
	switch {
	case locked && err == nil:
		return o, lease, nil
	case err == nil || errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w: its export has closed, or is in a process that does not share %s", ErrStale, filepath.Dir(h.path()))
	}
	return o, nil, errs.Also(err, lease.Unlock())
}
