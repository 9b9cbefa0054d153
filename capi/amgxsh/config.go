//go:build linux && cgo

package main

import "C"

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/solver/amgx"
)

// config outlives its handle for as long as resources and solvers point to it.
type config struct {
	mu       sync.Mutex // held to add to it
	settings atomic.Pointer[amgx.Settings]
	warned   atomic.Bool // of its keys that have no effect
}

func (*config) kind() (string, code) { return "config", rcBadParameters }

func newConfig(s amgx.Settings) *config {
	c := &config{}
	c.settings.Store(&s)
	return c
}

// value returns that of a key at the top level.
func (c *config) value(key string) string { return c.settings.Load().Value(key) }

func (c *config) addString(text string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	next, err := c.settings.Load().WithString(text)
	if err == nil {
		c.settings.Store(&next)
	}
	return rcBadConfiguration.wrap(err)
}

func readConfig(path string) (*config, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, rcIOError.wrap(err)
	}
	defer f.Close() //nolint:errcheck // it is only read
	settings, err := amgx.Settings{}.WithFile(f)
	switch {
	case errors.As(err, new(*fs.PathError)):
		return nil, rcIOError.wrap(err)
	case err != nil:
		return nil, rcBadConfiguration.errorf("%s: %w", path, err)
	}
	return newConfig(settings), nil
}

//export AMGX_config_create
func AMGX_config_create(out, text address) code {
	return call(func() error {
		return create(out, func() (*config, error) {
			c := newConfig(amgx.Settings{})
			return c, c.addString(foreign.String("text", text))
		})
	})
}

//export AMGX_config_create_from_file
func AMGX_config_create_from_file(out, path address) code {
	return call(func() error {
		return create(out, func() (*config, error) { return readConfig(foreign.String("path", path)) })
	})
}

//export AMGX_config_create_from_file_and_string
func AMGX_config_create_from_file_and_string(out, path, text address) code {
	return call(func() error {
		return create(out, func() (*config, error) {
			c, err := readConfig(foreign.String("path", path))
			if err != nil {
				return nil, err
			}
			return c, c.addString(foreign.String("text", text))
		})
	})
}

//export AMGX_config_add_parameters
func AMGX_config_add_parameters(place, text address) code {
	return call(func() error {
		c, err := lookup[*config](*foreign.At[handle]("config", place))
		if err != nil {
			return err
		}
		return c.addString(foreign.String("text", text))
	})
}

//export AMGX_config_get_default_number_of_rings
func AMGX_config_get_default_number_of_rings(h handle, out address) code {
	return call(func() error {
		c, err := lookup[*config](h)
		if err != nil {
			return err
		}
		rings := 1
		if algorithm, ok := multigridValue(c.settings.Load(), "algorithm"); ok && cmp.Or(algorithm, "CLASSICAL") == "CLASSICAL" {
			rings = 2
		}
		setInt("rings", out, rings)
		return nil
	})
}

//export AMGX_config_destroy
func AMGX_config_destroy(h handle) code { return discard[*config](h) }
