// Package text is what the readers of matrices, logs and configs share: turning
// a user's file into lines, and citing it in a message.
package text

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the most bytes that a line can have.
const MaxLine = 16 << 20

const bufferSize = 64 << 10

// Uncompress returns the bytes of r, which may be compressed with gzip.
func Uncompress(r io.Reader) (*bufio.Reader, error) {
	if r == nil {
		return nil, errors.New("the reader is nil")
	}
	buffered := bufio.NewReaderSize(r, bufferSize)
	magic, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(magic) != "\x1f\x8b" {
		return buffered, nil
	}
	if r, err = gzip.NewReader(buffered); err != nil {
		return nil, fmt.Errorf("reading the gzip header: %w", err)
	}
	return bufio.NewReaderSize(r, bufferSize), nil
}

// ReadAll returns the decoded text of a small file, with each line ended by LF.
func ReadAll(r io.Reader, limit int) ([]byte, error) {
	lines, err := NewLines(r)
	if err != nil {
		return nil, err
	}
	var all []byte
	for line, ok := lines.Next(); ok; line, ok = lines.Next() {
		if len(all)+len(line) > limit {
			return nil, fmt.Errorf("the text is longer than the limit of %d KiB", limit>>10)
		}
		all = append(append(all, line...), '\n')
	}
	return all, lines.Err()
}

// Lines reads lines that end in LF, CRLF or CR.
type Lines struct {
	scanner  *bufio.Scanner
	number   int
	searched int  // bytes of the coming line that are known to hold no line end
	open     bool // the latest line ran into the end of the input
}

// NewLines returns the lines of r, which may be compressed with gzip and may
// start with a byte-order mark.
func NewLines(r io.Reader) (*Lines, error) {
	r, err := Uncompress(r)
	if err != nil {
		return nil, err
	}
	l := &Lines{scanner: bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))}
	l.scanner.Buffer(make([]byte, bufferSize), MaxLine)
	l.scanner.Split(l.split)
	return l, nil
}

// Next returns the next line without its ending, valid until the next call. At
// the end of the input, or on an error, ok is false.
func (l *Lines) Next() (line []byte, ok bool) {
	if !l.scanner.Scan() {
		return nil, false
	}
	l.number++
	return l.scanner.Bytes(), true
}

// Number returns the number of the latest line, counted from 1.
func (l *Lines) Number() int { return l.number }

// Unfinished reports whether the input ended before the latest line did.
func (l *Lines) Unfinished() bool { return l.open }

// Err returns what stopped the reading, or nil if that was the end of the
// input. A compressed file that was cut short gives io.ErrUnexpectedEOF.
func (l *Lines) Err() error {
	if errors.Is(l.scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d MiB", l.number+1, MaxLine>>20)
	}
	return l.scanner.Err()
}

func (l *Lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := len(data)
	if i := bytes.IndexByte(data[l.searched:], '\n'); i >= 0 {
		end = l.searched + i
	}
	if i := bytes.IndexByte(data[l.searched:end], '\r'); i >= 0 {
		end = l.searched + i
	}
	rest := data[end:]
	l.searched = 0
	switch {
	case !atEOF && (len(rest) == 0 || string(rest) == "\r"), len(data) == 0:
		l.searched = end
		return 0, nil, nil
	case len(rest) == 0:
		l.open = true
		return end, data, nil
	case len(rest) > 1 && rest[0] == '\r' && rest[1] == '\n':
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}
