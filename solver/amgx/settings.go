package amgx

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/jsonc"

	"github.com/weir/weir/internal/text"
)

// Settings is a config as AmgX's C API holds one: texts laid over each other, whose syntax and keys
// have been checked, but not their methods. It never changes. The zero value is the empty config.
type Settings struct{ texts []string }

// WithFile returns s with the config in r laid over it. That is read alone, so it needs its own
// config_version=2 to use scopes, and it may open a scope of s again.
func (s Settings) WithFile(r io.Reader) (Settings, error) {
	source, err := text.ReadAll(r, maxBytes)
	if err != nil {
		return Settings{}, err
	}
	return s.with(string(source))
}

// WithString is WithFile for a string, in which AmgX takes a line's end for a space.
func (s Settings) WithString(config string) (Settings, error) {
	source, err := text.ReadAll(strings.NewReader(config), maxBytes)
	if err != nil {
		return Settings{}, err
	}
	if _, ok := asJSON(string(source)); !ok {
		source = bytes.ReplaceAll(comment.ReplaceAll(source, nil), []byte("\n"), []byte(" "))
	}
	return s.with(string(source))
}

// with drops the texts that later ones overwrite entirely, so that a new tolerance at each time step does not pile up.
func (s Settings) with(source string) (Settings, error) {
	c := newConfig()
	var earlier [][]*setting
	for _, old := range s.texts {
		earlier = append(earlier, c.add(old))
	}
	c.add(source)
	if c.err != nil {
		return Settings{}, c.err
	}
	var kept []string
	for i, settings := range earlier {
		if slices.ContainsFunc(settings, func(v *setting) bool { return v.idle != overwritten }) {
			kept = append(kept, s.texts[i])
		}
	}
	return Settings{append(kept, source)}, nil
}

// asJSON returns source without its comments, in the same lines and columns, if it is JSON.
func asJSON(source string) (_ []byte, ok bool) {
	plain := jsonc.ToJSON([]byte(source))
	start := bytes.TrimSpace(plain)
	return plain, len(start) > 0 && (start[0] == '{' || start[0] == '[')
}

func (s Settings) read() *config {
	c := newConfig()
	for _, source := range s.texts {
		c.add(source)
	}
	return c
}

// add reads one more text, which may open the scopes of earlier ones again, and returns its settings.
func (c *config) add(source string) []*setting {
	first, openers := len(c.settings), map[*scope]*setting{}
	for _, named := range c.scopes {
		openers[named], named.opener = named.opener, nil
	}
	if plain, ok := asJSON(source); ok {
		c.readJSON(plain)
	} else {
		c.readPairs(source)
	}
	for named, earlier := range openers {
		named.opener = cmp.Or(named.opener, earlier)
	}
	return c.settings[first:]
}

// File translates the settings. It gives no warning about the keys named, which the caller acts on itself.
func (s Settings) File(handled ...string) (File, error) {
	c := s.read()
	for _, v := range c.settings {
		v.read = v.misspelt == nil && slices.Contains(handled, v.key.name)
	}
	return c.translate()
}

// MemorySpec is File.MemorySpec, even if the settings name no method that Weir can use.
func (s Settings) MemorySpec() (string, error) {
	c := s.read()
	spec := c.top.memory()
	return spec, c.err
}

// Value returns the value of the last key of path, in AmgX's spelling, or "" if it is not set. The keys before
// it lead from the top level through methods' scopes, as in Value("solver", "preconditioner", "cycle").
func (s Settings) Value(path ...string) string {
	c := s.read()
	within, v := c.top, (*setting)(nil)
	for _, key := range path {
		v, within = within.values[key], c.top
		if v != nil {
			within = v.inner
		}
	}
	switch {
	case v == nil:
		return ""
	case v.key.kind == whole:
		return strconv.FormatFloat(v.number, 'f', -1, 64)
	}
	return v.text
}

// Key describes one of the keys that a config may have.
type Key struct {
	Name string `json:"name"`
	// Type is int, double or string.
	Type string `json:"type"`
	// Values lists the names that AmgX knows, for a key that takes one.
	Values []string `json:"values,omitzero"`
}

// Keys lists AmgX's keys, and Weir's own, in alphabetical order.
func Keys() (all []Key) {
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		k := keys[name]
		switch k.kind {
		case whole:
			all = append(all, Key{Name: k.name, Type: "int"})
		case number:
			all = append(all, Key{Name: k.name, Type: "double"})
		case choice, method, free:
			all = append(all, Key{k.name, "string", append([]string(nil), k.names...)})
		}
	}
	return all
}
