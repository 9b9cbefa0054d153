package stack

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/text/cite"
)

// The limits on a spec.
const (
	maxSpec   = 4096 // bytes
	maxLayers = 32
)

// SpecError is a mistake in a spec. It matches device.ErrInvalid.
type SpecError struct {
	Column int // in characters, from 1
	Reason string
}

func (e *SpecError) Error() string {
	return fmt.Sprintf("bad memory spec: column %d: %s", e.Column, e.Reason)
}

// Is makes the error a device.ErrInvalid.
func (e *SpecError) Is(target error) bool { return target == errs.ErrInvalid }

func mistake(column int, format string, args ...any) error {
	return &SpecError{column, fmt.Sprintf(format, args...)}
}

// term is one layer or base, with its arguments.
type term struct {
	name   string
	column int
	args   []argument
}

type argument struct {
	key, text string
	value     value
}

const delimiters = `>(),="'`

func (t term) String() string {
	if len(t.args) == 0 {
		return t.name
	}
	parts := make([]string, len(t.args))
	for i, a := range t.args {
		quote := ""
		if strings.ContainsAny(a.text, delimiters) || a.text != strings.TrimSpace(a.text) {
			quote = `"`
		}
		parts[i] = a.key + "=" + quote + strings.ReplaceAll(a.text, `"`, `""`) + quote
	}
	return t.name + "(" + strings.Join(parts, ", ") + ")"
}

type scanner struct {
	text string
	at   int
}

func (s *scanner) skipSpace() {
	s.at = len(s.text) - len(strings.TrimLeftFunc(s.text[s.at:], unicode.IsSpace))
}

// column is that of the next token.
func (s *scanner) column() int {
	s.skipSpace()
	return utf8.RuneCountInString(s.text[:s.at]) + 1
}

func (s *scanner) accept(c byte) bool {
	s.skipSpace()
	if s.at == len(s.text) || s.text[s.at] != c {
		return false
	}
	s.at++
	return true
}

// until returns the text up to one of the stops, trimmed.
func (s *scanner) until(stops string) string {
	rest := s.text[s.at:]
	if n := strings.IndexAny(rest, stops); n >= 0 {
		rest = rest[:n]
	}
	s.at += len(rest)
	return strings.TrimSpace(rest)
}

// word returns a key or a value. Inside quotes a doubled quote stands for one,
// and a backslash is only itself, so Windows paths need no care.
func (s *scanner) word() (string, error) {
	column := s.column()
	for _, quote := range []byte(`"'`) {
		if !s.accept(quote) {
			continue
		}
		var word strings.Builder
		for {
			part, rest, closed := strings.Cut(s.text[s.at:], string(quote))
			if !closed {
				return "", mistake(column, "this quote is never closed")
			}
			word.WriteString(part)
			s.at += len(part) + 1
			if rest == "" || rest[0] != quote {
				return word.String(), nil
			}
			word.WriteByte(quote)
			s.at++
		}
	}
	return s.until(">(),="), nil
}

func (s *scanner) unexpected(want string) error {
	column := s.column()
	if s.at == len(s.text) {
		return mistake(column, "expected %s, but the spec ends", want)
	}
	r, _ := utf8.DecodeRuneInString(s.text[s.at:])
	return mistake(column, "expected %s, not %q", want, r)
}

// parse returns the terms of a spec, outermost first. The last is a base.
func parse(spec string) (terms []term, err error) {
	if len(spec) > maxSpec {
		return nil, mistake(1, "a spec has at most %d bytes, and this has %d", maxSpec, len(spec))
	}
	s := &scanner{text: spec}
	for more := true; more; more = s.accept('>') {
		if n := len(terms); n > 0 && kinds[terms[n-1].name].base {
			return nil, mistake(terms[n-1].column, "%s is a base, so it must come last", terms[n-1].name)
		}
		t, err := s.term()
		if err != nil {
			return nil, err
		}
		if len(terms) == maxLayers && !kinds[t.name].base {
			return nil, mistake(t.column, "a stack has at most %d layers", maxLayers)
		}
		terms = append(terms, t)
	}
	s.skipSpace()
	if s.at < len(spec) {
		return nil, s.unexpected(`">" between layers`)
	}
	if !kinds[terms[len(terms)-1].name].base {
		terms = append(terms, term{name: "device", column: s.column()})
	}
	return terms, nil
}

func (s *scanner) term() (term, error) {
	t := term{column: s.column()}
	name := s.until(delimiters + " \t\r\n")
	t.name = strings.ToLower(name)
	if name == "" {
		return t, s.unexpected("the name of a layer")
	}
	k, ok := kinds[t.name]
	if !ok {
		return t, mistake(t.column, "unknown layer %s; %s", cite.Quote(name), suggestion(t.name, slices.Sorted(maps.Keys(kinds))))
	}
	for open := s.accept('('); open && !s.accept(')'); {
		if s.at == len(s.text) {
			return t, s.unexpected(`")"`)
		}
		a, err := s.argument(t, k)
		if err != nil {
			return t, err
		}
		t.args = append(t.args, a)
		open = s.accept(',')
		if !open && !s.accept(')') {
			return t, s.unexpected(`"," or ")"`)
		}
	}
	if k.needs != "" && !t.has(k.needs) {
		return t, mistake(t.column, "%s needs %s, as in %s(%s=8GiB)", t.name, k.needs, t.name, k.needs)
	}
	return t, nil
}

// text returns a key's value as it was written, which is empty only if the key was not given.
func (t term) text(key string) string {
	if i := slices.IndexFunc(t.args, func(a argument) bool { return a.key == key }); i >= 0 {
		return t.args[i].text
	}
	return ""
}

func (t term) has(key string) bool { return t.text(key) != "" }

func (s *scanner) argument(t term, k kind) (a argument, err error) {
	keyAt := s.column()
	if len(k.keys) == 0 {
		return a, mistake(keyAt, "%s takes no arguments", t.name)
	}
	if a.text, err = s.word(); err != nil {
		return a, err
	}
	valueAt, names := keyAt, k.names()
	switch {
	case s.accept('='):
		a.key, valueAt = strings.ToLower(a.text), s.column()
		if a.text, err = s.word(); err != nil {
			return a, err
		}
	case len(t.args) == 0 && !slices.Contains(names, strings.ToLower(a.text)):
		a.key = names[0]
	default:
		return a, mistake(keyAt, "expected key=value, not %s", cite.Quote(a.text))
	}
	i := slices.Index(names, a.key)
	switch {
	case i < 0:
		return a, mistake(keyAt, "%s has no key %s; %s", t.name, cite.Quote(a.key), suggestion(a.key, names))
	case t.has(a.key):
		return a, mistake(keyAt, "%s is given twice", a.key)
	case a.text == "":
		return a, mistake(valueAt, "%s has no value", a.key)
	}
	if a.value, err = k.keys[i].parse(a.text); err != nil {
		return a, mistake(valueAt, "%s: %s %v", a.key, cite.Quote(a.text), err)
	}
	return a, nil
}

func suggestion(word string, valid []string) string {
	return fmt.Sprintf("did you mean %q? (valid: %s)", cite.Nearest(word, valid), strings.Join(valid, ", "))
}
