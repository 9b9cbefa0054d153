package trace

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/text/cite"
)

type action int

const (
	allocate action = iota + 1
	free
	failure
)

// A record is one line of a log. Its time is never read: the order of the lines
// is the order of events, and spreadsheets mangle times.
type record struct {
	action          action
	pointer, stream uint64
	size            int
	thread          []byte // valid until the next line is read
}

func (t *table) record() (r record, err error) {
	t.atEnd = false
	if len(t.fields) < t.width {
		return r, fmt.Errorf("%w: %d, not %d", errShort, len(t.fields), t.width)
	}
	if extra := t.fields[min(t.full, len(t.fields)):]; slices.ContainsFunc(extra, func(f []byte) bool { return len(f) > 0 }) {
		return r, fmt.Errorf("the line has more fields than the header's %d", t.full) // as with 1,024 unquoted
	}
	field := func(column int) []byte {
		t.atEnd = t.columns[column] == len(t.fields)-1
		return t.fields[t.columns[column]]
	}
	if r.action = parseAction(field(actionColumn)); r.action == 0 {
		return r, fmt.Errorf(`the action is %s, not "allocate", "free" or "allocate failure"`, cite.Quote(field(actionColumn)))
	}
	if r.pointer, err = parseAddress(field(pointerColumn), "pointer"); err != nil {
		return r, err
	}
	if r.size, err = parseSize(field(sizeColumn), t.separator); err != nil {
		return r, fmt.Errorf("the size %s %w", cite.Quote(field(sizeColumn)), err)
	}
	if r.stream, err = parseAddress(field(streamColumn), "stream"); err != nil {
		return r, err
	}
	if r.action == allocate && r.pointer == 0 && r.size > 0 {
		t.atEnd = t.columns[pointerColumn] == len(t.fields)-1
		return r, fmt.Errorf("an allocation of %d bytes has a null pointer", r.size)
	}
	if t.columns[threadColumn] >= 0 {
		r.thread = field(threadColumn)
	}
	return r, nil
}

// parseAction returns 0 for a word that is no action.
func parseAction(field []byte) action {
	switch {
	case bytes.EqualFold(field, []byte("allocate")):
		return allocate
	case bytes.EqualFold(field, []byte("free")):
		return free
	case strings.EqualFold(strings.Join(strings.Fields(string(field)), " "), "allocate failure"):
		return failure
	}
	return 0
}

// parseAddress reads what printf's %p or a C++ stream makes of a pointer.
func parseAddress(field []byte, what string) (uint64, error) {
	digits := field
	if len(field) > 2 && field[0] == '0' && field[1]|0x20 == 'x' {
		digits = field[2:]
	} else if bytes.EqualFold(field, []byte("(nil)")) || spreadsheetZero(field) {
		return 0, nil
	}
	address, err := strconv.ParseUint(string(digits), 16, 64)
	if err != nil {
		return 0, fmt.Errorf("the %s %s is not a hexadecimal address", what, cite.Quote(field))
	}
	return address, nil
}

// spreadsheetZero matches 0, 0.0 and 0,00.
func spreadsheetZero(field []byte) bool {
	return len(field) > 0 && field[0] == '0' && len(bytes.Trim(field, "0.,")) == 0
}

// The ways in which a spreadsheet writes a whole number.
var (
	grouped    = regexp.MustCompile(`^([1-9]\d{0,2}(?:[,.' ’\x{a0}\x{202f}]\d{3})+)(?:[.,]00?)?$`)
	decimal    = regexp.MustCompile(`^(\d+)[.,]0*$`)
	scientific = regexp.MustCompile(`^(\d)[.,]?(\d*)[eE]\+?(\d{1,2})$`)
	nonDigits  = regexp.MustCompile(`\D+`)
)

// parseSize's errors read on from "the size X".
func parseSize(field []byte, separator byte) (int, error) {
	size, err := strconv.ParseUint(string(field), 10, 64)
	if err != nil {
		var digits string
		if digits, err = respell(string(field), separator); err != nil {
			return 0, err
		}
		if size, err = strconv.ParseUint(digits, 10, 64); err != nil {
			return 0, errors.New("is not a whole number of bytes")
		}
	}
	return int(min(size, math.MaxInt)), nil // a request for SIZE_MAX fails all the same
}

// respell returns the plain digits of a number that a spreadsheet has formatted.
func respell(s string, separator byte) (string, error) {
	const advice = "save the column as plain numbers with no decimals"
	g, d := grouped.FindStringSubmatch(s), decimal.FindStringSubmatch(s)
	switch {
	case g != nil && d != nil && (separator != ',' || !strings.Contains(s, ",")):
		return "", fmt.Errorf("could have decimals or thousands: %s", advice)
	case g != nil:
		return nonDigits.ReplaceAllString(g[1], ""), nil
	case d != nil:
		return d[1], nil
	}
	m := scientific.FindStringSubmatch(s)
	if m == nil {
		return s, nil
	}
	fraction := m[2]
	exponent, _ := strconv.Atoi(m[3])
	if len(fraction) < exponent {
		return "", fmt.Errorf("has been rounded by a spreadsheet: %s", advice)
	}
	if strings.Trim(fraction[exponent:], "0") != "" {
		return s, nil
	}
	return m[1] + fraction[:exponent], nil
}
