package amgx

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/weir/weir/internal/text/cite"
)

// maxNesting bounds objects within objects, and methods within methods.
const maxNesting = 9

// A member is a key of a JSON object with its value. Members are kept in order,
// with their lines and repeats, which a map would lose.
type member struct {
	line  int
	name  string
	value json.RawMessage
}

func (c *config) readJSON(source []byte) {
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(source, new(json.RawMessage)), &syntax) {
		line, column := cite.Position(source, syntax.Offset)
		c.fail(place{line: line}, "bad JSON at column %d: %v", column, syntax)
		return
	}
	if bytes.TrimSpace(source)[0] != '{' {
		c.fail(place{line: 1}, "a JSON config is an object, not an array")
		return
	}
	c.top.readObject(members(member{line: 1, value: source}), "", 0)
}

// members takes apart an object that is known to be valid JSON.
func members(object member) []member {
	var all []member
	d := json.NewDecoder(bytes.NewReader(object.value))
	_, _ = d.Token() // the brace
	for line, counted := object.line, 0; d.More(); {
		name, _ := d.Token()
		var m member
		m.name, _ = name.(string)
		_ = d.Decode(&m.value)
		start := int(d.InputOffset()) - len(m.value)
		line += bytes.Count(object.value[counted:start], []byte("\n"))
		m.line, counted = line, start
		all = append(all, m)
	}
	return all
}

// scalar returns the text of a string or a number.
func (m member) scalar() (s string, ok bool) {
	if m.value[0] == '"' {
		_ = json.Unmarshal(m.value, &s)
		return strings.TrimSpace(s), true
	}
	return string(m.value), !strings.ContainsRune("{[tfn", rune(m.value[0]))
}

func (s *scope) readObject(object []member, prefix string, depth int) {
	for _, m := range object {
		at := place{m.line, pathOf(prefix, m.name)}
		switch name := strings.ToLower(m.name); {
		case name == "scope" && depth == 0:
			s.note(at, "no effect, as the top level is always the scope named default")
			continue
		case name == "config_version", depth > 0 && (name == "scope" || name == "solver"):
			continue
		}
		v := s.declare(at, m.name)
		if v == nil {
			return
		}
		if value, ok := m.scalar(); ok {
			v.assign(value)
		} else if m.value[0] == '{' {
			s.readMethod(v, members(m), depth+1)
		} else {
			v.idle = dropped
		}
	}
}

// readMethod reads an object, which names a method and holds its settings.
func (s *scope) readMethod(v *setting, object []member, depth int) {
	prefix := v.path + "."
	inner, named := s.newScope(prefix), (*member)(nil)
	for _, m := range object {
		value, ok := m.scalar()
		switch name := strings.ToLower(m.name); {
		case name != "scope" && name != "solver":
		case !ok:
			s.fail(place{m.line, prefix + name}, "this must be a name")
		case name == "scope":
			inner = s.named(value, prefix)
		default:
			named = &m
		}
	}
	v.open(inner)
	if depth > maxNesting {
		s.fail(v.place, "methods are nested more than %d deep", maxNesting)
	}
	if s.err != nil {
		return
	}
	inner.readObject(object, prefix, depth) // first, so that a misspelt "solver" is reported as that
	if named == nil {
		s.fail(v.place, `the object needs a key "solver" that names its method`)
		return
	}
	outer := v.place
	v.place = place{named.line, prefix + "solver"}
	value, _ := named.scalar()
	v.assign(value)
	v.place = outer
}
