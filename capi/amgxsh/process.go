//go:build linux && cgo

package main

// The functions that concern the whole process.

import "C"

import (
	"encoding/json"
	"os"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/capi/internal/process"
	"github.com/weir/weir/solver/amgx"
)

// buildInfo is the version, and the date and time of its commit.
var buildInfo = sync.OnceValue(func() [3]address {
	version, date, clock := "Weir", "unknown", "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		version += " " + info.Main.Version
		for _, setting := range info.Settings {
			if setting.Key == "vcs.time" {
				date, clock, _ = strings.Cut(setting.Value, "T")
			}
		}
	}
	return [3]address{cString("2.5.0 (" + version + ")"), cString(date), cString(clock)}
})

// AMGX_initialize has nothing to start, since all state belongs to some handle.
//
//export AMGX_initialize
func AMGX_initialize() code {
	if worldRank() == 0 {
		show("AMGX version " + foreign.String("the version", buildInfo()[0]) + "\n")
	}
	return rcOK
}

//export AMGX_finalize
func AMGX_finalize() code { return rcOK }

//export AMGX_initialize_plugins
func AMGX_initialize_plugins() code { return deprecated("AMGX_initialize_plugins") }

//export AMGX_finalize_plugins
func AMGX_finalize_plugins() code { return deprecated("AMGX_finalize_plugins") }

func deprecated(name string) code {
	if worldRank() == 0 {
		show(name + " is deprecated, and does nothing.\n")
	}
	return rcOK
}

//export AMGX_get_api_version
func AMGX_get_api_version(major, minor address) code {
	return call(func() error {
		setInt("major", major, 1)
		setInt("minor", minor, 0)
		return nil
	})
}

//export AMGX_get_build_info_strings
func AMGX_get_build_info_strings(version, date, clock address) code {
	return call(func() error {
		for k, out := range [...]address{version, date, clock} {
			*foreign.Result[address]("the place for a string", out) = buildInfo()[k]
		}
		return nil
	})
}

//export AMGX_get_error_string
func AMGX_get_error_string(c code, text address, room int32) code {
	return call(func() error {
		if room < 1 {
			return invalidf("there is no room for the text")
		}
		out := foreign.Output[byte]("text", text, min(int(room), len(c.Error())+1))
		out[copy(out[:len(out)-1], c.Error())] = 0
		return nil
	})
}

//export AMGX_abort
func AMGX_abort(_ handle, status int32) { abort(status) }

// AMGX_pin_memory has nothing to do, since copies go through Weir's own pinned memory.
//
//export AMGX_pin_memory
func AMGX_pin_memory(_memory address, _bytes uint32) code { return rcOK }

//export AMGX_unpin_memory
func AMGX_unpin_memory(_ address) code { return rcOK }

//export AMGX_install_signal_handler
func AMGX_install_signal_handler() code {
	process.ReportSignals(true)
	return rcOK
}

//export AMGX_reset_signal_handler
func AMGX_reset_signal_handler() code {
	process.ReportSignals(false)
	return rcOK
}

//export AMGX_register_print_callback
func AMGX_register_print_callback(callback address) code {
	return call(func() error {
		if callback != 0 {
			foreign.At[byte]("callback", callback)
		}
		printCallback.Store(callback)
		return nil
	})
}

//export AMGX_solver_register_print_callback
func AMGX_solver_register_print_callback(callback address) code {
	return AMGX_register_print_callback(callback)
}

//export AMGX_write_parameters_description
func AMGX_write_parameters_description(path address, flag int32) code {
	return call(func() error {
		if flag != 0 {
			return rcNotImplemented.errorf("the flag must be AMGX_GET_PARAMS_DESC_JSON_TO_FILE")
		}
		keys := map[string]amgx.Key{}
		for _, k := range amgx.Keys() {
			keys[k.Name] = k
		}
		text, err := json.MarshalIndent(keys, "", "  ")
		if err != nil {
			return err
		}
		return rcIOError.wrap(os.WriteFile(foreign.String("path", path), append(text, '\n'), 0o666))
	})
}
