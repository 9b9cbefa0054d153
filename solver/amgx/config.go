package amgx

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/text/cite"
)

// A config is what both syntaxes come to: settings, sorted into scopes.
type config struct {
	top      *scope
	scopes   map[string]*scope // those that have names
	settings []*setting        // in the order of the text
	notes    []string          // warnings that are not about an idle key
	err      error             // the first fault; what is read after it is never used
}

// A scope holds the settings of one method.
type scope struct {
	*config
	opener *setting // the key that names this scope's method, if any
	prefix string   // what comes before a key in its path
	values map[string]*setting
}

// A place is where a key stands in the text.
type place struct {
	line int
	path string
}

// A setting is one key with its value.
type setting struct {
	place
	key    *key
	scope  *scope
	text   string // a name is spelt as AmgX spells it
	number float64
	inner  *scope // where a method reads its own settings
	read   bool
	// misspelt is set for a name that AmgX does not know. As there, it is an error only once a method reads it.
	misspelt *ParseError
	idle     string // why it has no effect, if that is known early
}

func newConfig() *config {
	c := &config{scopes: map[string]*scope{}}
	c.top = c.newScope("")
	return c
}

func (c *config) newScope(prefix string) *scope {
	return &scope{config: c, prefix: prefix, values: map[string]*setting{}}
}

// named returns the scope of that name, which may be used before it is opened.
func (c *config) named(name, prefix string) *scope {
	if strings.EqualFold(name, "default") {
		return c.top
	}
	if c.scopes[name] == nil {
		c.scopes[name] = c.newScope(prefix)
	}
	return c.scopes[name]
}

func (c *config) fail(at place, format string, args ...any) {
	if c.err == nil {
		c.err = &ParseError{at.line, at.path, fmt.Sprintf(format, args...)}
	}
}

func (c *config) note(at place, format string, args ...any) {
	if note := at.path + ": " + fmt.Sprintf(format, args...); !slices.Contains(c.notes, note) && len(c.notes) < 100 {
		c.notes = append(c.notes, note)
	}
}

// declare starts a setting, or returns nil if its key cannot stand here.
func (s *scope) declare(at place, name string) *setting {
	k := keys[strings.ToLower(name)]
	switch {
	case k == nil && s == s.top && strings.EqualFold(name, "method"):
		s.fail(at, "AmgX's key is solver; a solver.Config in Weir's own form is read with encoding/json")
	case k == nil:
		nearest := cite.Nearest(name, append(slices.Collect(maps.Keys(keys)), "scope", "config_version"))
		if k := keys[nearest]; k != nil {
			nearest = k.name
		}
		s.fail(at, "no such key; the nearest is %s", cmp.Or(renamed[strings.ToLower(name)], nearest))
	case k.kind == eigen:
		s.fail(at, "Weir does not read the configs of AmgX's eigensolvers; it has solver.Eigen and weir eigen")
	case s != s.top && slices.Contains(topOnly, k.name):
		s.fail(at, "this key can only be at the top level")
	}
	if s.err != nil {
		return nil
	}
	if k.name == "memory" {
		s = s.top // it is the whole instance's, wherever it stands
	}
	v := &setting{place: at, key: k, scope: s, inner: s.top}
	s.settings = append(s.settings, v)
	return v
}

// assign checks a value against its key, and puts the setting into effect.
func (v *setting) assign(value string) {
	s, k := v.scope, v.key
	v.text = value
	switch k.kind {
	case whole, number:
		var err error
		if v.number, err = strconv.ParseFloat(value, 64); err != nil || math.IsNaN(v.number) || math.IsInf(v.number, 0) {
			s.fail(v.place, "%s is not a number", cite.Quote(value))
		}
		if cut := math.Trunc(v.number); k.kind == whole && cut != v.number {
			s.note(v.place, "%v is cut to %v, as in AmgX", v.number, cut)
			v.number = cut
		}
	case choice, method:
		if i := slices.IndexFunc(k.names, func(name string) bool { return strings.EqualFold(name, value) }); i >= 0 {
			v.text = k.names[i]
			break
		}
		nearest := renamed[strings.ToLower(value)]
		if !slices.Contains(k.names, nearest) {
			nearest = cite.Nearest(value, k.names)
		}
		v.misspelt = &ParseError{v.line, v.path, fmt.Sprintf("%s is not a name that AmgX knows here; the nearest is %s", cite.Quote(value), nearest)}
	}
	if earlier := s.values[k.name]; earlier != nil {
		earlier.idle = overwritten
	}
	s.values[k.name] = v
}

// open gives a method a scope of its own.
func (v *setting) open(inner *scope) {
	switch {
	case v.key.kind != method:
		inner.fail(v.place, "only a method can have a scope and settings of its own")
	case inner.opener != nil:
		inner.fail(v.place, "its scope has the same name as that of %s, on line %d", inner.opener.path, inner.opener.line)
	case inner != inner.top:
		inner.opener, v.inner = v, inner
	}
}

// warnings lists the settings that nothing read, with one line for each reason.
func (c *config) warnings() []string {
	var reasons []string
	paths := map[string][]string{}
	for _, v := range c.settings {
		if v.read {
			continue
		}
		if v.misspelt != nil {
			c.note(place{path: v.misspelt.Path}, "%s (no effect, as no method reads it)", v.misspelt.Reason)
			continue
		}
		why := cmp.Or(v.idle, v.key.idle, unread)
		if v.scope != c.top && v.scope.opener == nil {
			why = unopened
		}
		if paths[why] == nil {
			reasons = append(reasons, why)
		}
		paths[why] = append(paths[why], v.path)
	}
	all := c.notes
	for _, why := range reasons {
		all = append(all, fmt.Sprintf("%s: no effect, as %s", list(paths[why]), why))
	}
	return all
}

// list joins paths, or the first of them if they would not make a readable line.
func list(paths []string) string {
	const most = 20
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
	}
	return strings.Join(paths, ", ")
}

// pathOf adds a key to a path. Text that could not be a key is quoted.
func pathOf(prefix, name string) string {
	if len(name) > 60 || !identifier.MatchString(name) {
		name = cite.Quote(name)
	}
	return prefix + name
}
