package stack

import (
	"errors"
	"fmt"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/arena"
	"github.com/weir/weir/mr/binning"
	"github.com/weir/weir/mr/logging"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/mr/track"
)

// kind is what a name in a spec stands for.
type kind struct {
	base  bool
	keys  []key
	needs string // a key that has no default
	make  func(in inputs) (mr.Resource, error)
}

type key struct {
	name  string
	parse func(string) (value, error)
}

func (k kind) names() (names []string) {
	for _, key := range k.keys {
		names = append(names, key.name)
	}
	return names
}

// inputs is what a term is built from. A key that was not given reads as zero.
type inputs struct {
	device *device.Device
	up     mr.Resource
	args   map[string]value
}

func (in inputs) n(key string) int { return in.args[key].n }

// orOne is n for an option where zero is the default, and one byte stands for none.
func (in inputs) orOne(key string) int {
	if v, given := in.args[key]; given {
		return max(v.n, 1)
	}
	return 0
}

func plainBase(newResource func(*device.Device) mr.Resource) kind {
	return kind{base: true, make: func(in inputs) (mr.Resource, error) { return newResource(in.device), nil }}
}

var kinds = map[string]kind{
	"device":  plainBase(mr.NewDevice),
	"managed": plainBase(mr.NewManaged),
	"pinned":  plainBase(mr.NewPinned),
	"virtual": {base: true, make: func(in inputs) (mr.Resource, error) { return mr.NewVirtual(in.device) }},
	"async":   {base: true, keys: []key{{"initial", size}, {"threshold", size}, {"default", flag}}, make: makeAsync},

	"pool": {keys: []key{{"initial", size}, {"max", ceiling}, {"reuse", reuse}}, make: func(in inputs) (mr.Resource, error) {
		return pool.New(in.up, pool.Options{Initial: in.n("initial"), Max: in.n("max"), Reuse: mr.Reuse(in.n("reuse"))})
	}},
	"arena": {keys: []key{{"initial", size}, {"max", ceiling}, {"superblock", bytes}, {"reuse", reuse}}, make: func(in inputs) (mr.Resource, error) {
		return arena.New(in.up, arena.Options{
			Initial: in.n("initial"), Max: in.n("max"), Superblock: in.n("superblock"), Reuse: mr.Reuse(in.n("reuse")),
		})
	}},
	"binning": {keys: []key{{"sizes", sizes}}, make: func(in inputs) (mr.Resource, error) {
		return binning.New(in.up, binning.Options{Sizes: in.args["sizes"].list})
	}},
	"fixed": {keys: []key{{"size", bytes}, {"blocks", count}}, make: func(in inputs) (mr.Resource, error) {
		return binning.NewFixed(in.up, binning.FixedOptions{Size: in.n("size"), Blocks: in.n("blocks")})
	}},

	"aligned": {keys: []key{{"to", bytes}, {"threshold", bytes}}, make: func(in inputs) (mr.Resource, error) {
		return adapt.NewAligned(in.up, adapt.AlignedOptions{To: in.n("to"), Threshold: in.n("threshold")})
	}},
	"limit": {keys: []key{{"max", size}}, needs: "max", make: func(in inputs) (mr.Resource, error) {
		return adapt.NewLimit(in.up, adapt.LimitOptions{Max: in.n("max")})
	}},
	"guard": {keys: []key{{"zone", bytes}, {"quarantine", size}}, make: func(in inputs) (mr.Resource, error) {
		return adapt.NewGuard(in.up, adapt.GuardOptions{Zone: in.n("zone"), Quarantine: in.orOne("quarantine")})
	}},
	"stats":    {make: func(in inputs) (mr.Resource, error) { return adapt.NewStats(in.up, adapt.StatsOptions{}) }},
	"prefetch": {make: func(in inputs) (mr.Resource, error) { return adapt.NewPrefetch(in.up, adapt.PrefetchOptions{}) }},
	"track": {keys: []key{{"stacks", flag}}, make: func(in inputs) (mr.Resource, error) {
		stacks, given := in.args["stacks"]
		return track.New(in.up, track.Options{NoStacks: given && stacks.n == 0})
	}},
	"log": {keys: []key{{"path", path}, {"flush", flag}}, make: func(in inputs) (mr.Resource, error) {
		return logging.New(in.up, logging.Options{Path: in.args["path"].text, AutoFlush: in.n("flush") == 1})
	}},
}

func makeAsync(in inputs) (mr.Resource, error) {
	if in.n("default") == 1 {
		if len(in.args) > 1 {
			return nil, errs.Invalid("async: the default pool is borrowed, so its settings cannot be given")
		}
		return mr.DefaultAsync(in.device)
	}
	return mr.NewAsync(in.device, mr.AsyncOptions{Initial: in.n("initial"), ReleaseThreshold: in.orOne("threshold")})
}

// environment is what all the terms of one stack share.
type environment struct {
	device *device.Device
	pinned bool
	free   int // bytes, read once, so that every percentage is of the same figure
}

func (env *environment) share(percent float64) (_ int, err error) {
	if env.free == 0 {
		kind := driver.Device
		if env.pinned {
			kind = driver.Pinned
		}
		env.free, err = (*core.Device)(env.device).Room(kind)
	}
	return max(int(float64(env.free)*percent/100)&^(mr.Alignment-1), mr.Alignment), err
}

func (t term) build(env *environment, up mr.Resource) (r mr.Resource, err error) {
	in := inputs{env.device, up, map[string]value{}}
	for i := range t.args {
		a := &t.args[i] // the stack keeps what a percentage came to
		if a.value.percent > 0 {
			if a.value.n, err = env.share(a.value.percent); err != nil {
				return nil, err
			}
		}
		in.args[a.key] = a.value
	}
	switch r, err = kinds[t.name].make(in); {
	case errors.Is(err, errs.ErrInvalid):
		return nil, mistake(t.column, "%v", err)
	case err != nil:
		return nil, fmt.Errorf("building %v at column %d: %w", t, t.column, err)
	}
	return r, nil
}
