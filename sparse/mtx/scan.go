package mtx

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/weir/weir/internal/text"
	"github.com/weir/weir/internal/text/cite"
	"github.com/weir/weir/sparse/internal/csr"
)

// A scanner cuts a file into words and numbers. A % starts a comment that runs
// to the end of its line.
type scanner struct {
	lines   *text.Lines
	rest    []byte // what is unread of the current line
	scratch []byte

	complex   bool      // each value is two numbers
	imaginary []float64 // the second ones, in the order of the file
}

// nextLine moves to the next line that holds a word.
func (s *scanner) nextLine() bool {
	for {
		var ok bool
		s.rest, ok = s.lines.Next()
		if !ok || s.more() {
			return ok
		}
	}
}

// more reports whether the current line has another word.
func (s *scanner) more() bool {
	for i, c := range s.rest {
		if c > ' ' {
			s.rest = s.rest[i:]
			return c != '%'
		}
	}
	return false
}

// word takes the next word of the current line. It is empty if there is none.
func (s *scanner) word() []byte {
	if !s.more() {
		return nil
	}
	rest, n := s.rest, 1
	for n < len(rest) && rest[n] > ' ' && rest[n] != '%' {
		n++
	}
	s.rest = rest[n:]
	return rest[:n]
}

// whole takes a whole number. Programs that keep everything in floating point
// write 3 as 3.0e+00, so that is one too.
func (s *scanner) whole(what string) (int, error) {
	word, n := s.word(), 0
	for _, c := range word {
		if c-'0' > 9 {
			n = -1
			break
		}
		n = 10*n + int(c-'0')
	}
	if n >= 0 && len(word) > 0 && len(word) < 19 {
		return n, nil
	}
	v, err := s.float(word, what)
	switch {
	case err != nil:
		return 0, err
	case v != math.Trunc(v) || v < 0:
		return 0, s.fail("the %s is %s, but it must be whole and not negative", what, cite.Quote(word))
	case v > 1e18:
		return 0, s.fail("the %s is %s, far over any limit", what, cite.Quote(word))
	}
	return int(v), nil
}

// value takes a finite number, and returns its real part.
func (s *scanner) value() (float64, error) {
	v, err := s.float(s.word(), "value")
	if err != nil || !s.complex {
		return v, err
	}
	im, err := s.float(s.word(), "value's imaginary part")
	s.imaginary = append(s.imaginary, im)
	return v, err
}

func (s *scanner) float(word []byte, what string) (float64, error) {
	plain := word
	if s.scratch != nil { // an earlier number was Fortran's, so this one will be
		plain = s.fromFortran(word)
	}
	v, err := strconv.ParseFloat(string(plain), 64)
	if err != nil {
		v, err = strconv.ParseFloat(string(s.fromFortran(word)), 64)
	}
	switch {
	case err == nil && csr.Finite(v):
		return v, nil
	case len(word) == 0:
		return 0, s.fail("the %s is missing", what)
	case err == nil || errors.Is(err, strconv.ErrRange):
		return 0, s.fail("the %s %s is not a finite number", what, cite.Quote(word))
	case bytes.ContainsAny(word, ",;"):
		return 0, s.fail("the %s %s is not a number: put spaces between numbers, and a point before decimals", what, cite.Quote(word))
	}
	return 0, s.fail("the %s %s is not a number", what, cite.Quote(word))
}

// fromFortran respells Fortran's exponents: 1.5D-03, and 1.5-103, which has no
// room for the letter.
func (s *scanner) fromFortran(word []byte) []byte {
	if bytes.ContainsAny(word, "xX") { // D is a digit there
		return word
	}
	s.scratch = append(s.scratch[:0], word...)
	if i := bytes.LastIndexAny(word, "Dd"); i >= 0 {
		s.scratch[i] = 'e'
	} else if i := len(word) - 4; i > 0 && (word[i] == '-' || word[i] == '+') && word[i-1]-'0' <= 9 && bytes.IndexByte(word, '.') >= 0 {
		s.scratch = append(append(s.scratch[:i], 'e'), word[i:]...)
	}
	return s.scratch
}

// endLine checks that the line holds nothing after what was just read.
func (s *scanner) endLine(after string) error {
	if s.more() {
		return s.fail("%s follows %s", cite.Quote(s.word()), after)
	}
	return nil
}

// fail describes a fault on the current line. When the reading itself failed,
// that is the cause instead.
func (s *scanner) fail(format string, args ...any) error {
	if err := s.readError(); err != nil {
		return err
	}
	return &ParseError{max(s.lines.Number(), 1), fmt.Sprintf(format, args...)}
}

func (s *scanner) readError() error {
	err := s.lines.Err()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return &ParseError{max(s.lines.Number(), 1), "the compressed file is truncated"}
	}
	return err
}

// truncated is the error for a file that ends too soon.
func (s *scanner) truncated(got, want int, what string) error {
	return s.fail("the file is truncated: it ends after %d of %d %s", got, want, what)
}

// values reads n values, one to a line or, if flowing, laid out in any way.
func (s *scanner) values(n int, flowing bool, what string) ([]float64, error) {
	values := []float64{}
	for len(values) < n {
		if !s.more() && !s.nextLine() {
			return nil, s.truncated(len(values), n, what)
		}
		v, err := s.value()
		if err == nil && !flowing {
			err = s.endLine("the value: an array has one value to a line, column after column")
		}
		if err != nil {
			return nil, err
		}
		values = append(grow(values, n), v)
	}
	return values, nil
}

// grow makes room for one more element. The header's claim can only hold the
// growth back, so that an honest file ends with no slack.
func grow[T any](s []T, claim int) []T {
	if len(s) < cap(s) {
		return s
	}
	return append(make([]T, 0, min(claim, 2*len(s)+1024)), s...)
}
