package trace

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weir/weir/internal/text"
)

// The columns that a replay reads.
const (
	actionColumn = iota
	pointerColumn
	sizeColumn
	streamColumn
	threadColumn
)

const (
	header   = "Thread,Time,Action,Pointer,Size,Stream"
	rmmWidth = 6
	// maxPreamble is how many lines of titles may come before the table.
	maxPreamble = 100
)

var (
	columnNames = [...]string{"action", "pointer", "size", "stream", "thread"}
	// rmmColumns is where RMM puts them, for a log that has lost its header.
	rmmColumns = [len(columnNames)]int{2, 3, 4, 5, 0}

	errShort = errors.New("the line has too few fields")
)

// A table finds the records in a log's lines.
type table struct {
	lines *text.Lines
	warn  func(format string, args ...any)

	separator byte                  // 0 until the table has been found
	columns   [len(columnNames)]int // where each stands, or -1
	width     int                   // the fields that a record needs
	full      int                   // the fields that it may have
	fields    [][]byte              // of the current line
	atEnd     bool                  // the field read latest is the line's last
	buffer    bufio.Reader          // spares encoding/csv a new one for each line
}

// next returns the next record, or io.EOF.
func (t *table) next() (record, error) {
	var fault error // of a line that is forgiven if it is the last
	var faultLine int
	for line, ok := t.lines.Next(); ok; line, ok = t.lines.Next() {
		if blank(line) {
			continue
		}
		if fault != nil {
			return record{}, fault
		}
		if t.separator == 0 {
			if err := t.find(line); err != nil {
				return record{}, err
			}
			if t.separator == 0 {
				continue
			}
		}
		t.split(line, t.separator)
		r, err := t.record()
		if err == nil {
			return r, nil
		}
		if t.readHeader() || line[0] == '#' && errors.Is(err, errShort) { // a header can come again, in logs that were joined
			continue
		}
		faultLine = t.lines.Number()
		fault = fmt.Errorf("line %d: %w", faultLine, err)
		if cut := errors.Is(err, errShort) || t.lines.Unfinished() && t.atEnd; !cut {
			return record{}, fault
		}
	}

	switch err := t.lines.Err(); {
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return record{}, err
	case t.separator == 0:
		return record{}, fmt.Errorf("not an RMM log: it has neither the header %s nor a line of that form", header)
	case err != nil:
		t.warn("line %d: the compressed file is cut off here; what comes before is used", t.lines.Number())
	case fault != nil:
		t.cutOff(faultLine)
	}
	return record{}, io.EOF
}

func (t *table) cutOff(line int) {
	t.warn("line %d: skipped the last line, which is cut off", line)
}

// blank reports whether a line is empty, or a spreadsheet's empty row.
func blank(line []byte) bool {
	for _, c := range line {
		if c > ' ' && c != ',' && c != ';' && c != '"' && c != '|' {
			return false
		}
	}
	return true
}

// find looks for the start of the table: a header, or else a record.
func (t *table) find(line []byte) error {
	n := t.lines.Number()
	for _, separator := range []byte(",;\t|") {
		t.split(line, separator)
		if t.readHeader() {
			t.separator = separator
			return nil
		}
		if t.column("action") >= 0 && t.column("size") >= 0 {
			missing := slices.IndexFunc(columnNames[:], func(name string) bool { return t.column(name) < 0 })
			return fmt.Errorf("line %d: the header has no column %q, as RMM's has: %s", n, columnNames[missing], header)
		}
		if len(t.fields) >= rmmWidth && parseAction(t.fields[rmmColumns[actionColumn]]) != 0 {
			t.separator, t.columns, t.width, t.full = separator, rmmColumns, rmmWidth, rmmWidth
			t.warn("line %d: the log starts without a header, so its columns are taken to be %s", n, header)
			return nil
		}
	}
	if n > maxPreamble {
		return fmt.Errorf("not an RMM log: the header %s is not in the first %d lines", header, maxPreamble)
	}
	return nil
}

// readHeader takes the columns from the current line, if it is a header.
func (t *table) readHeader() bool {
	var columns [len(columnNames)]int
	for i, name := range columnNames {
		if columns[i] = t.column(name); columns[i] < 0 && i != threadColumn {
			return false
		}
	}
	t.columns, t.width, t.full = columns, slices.Max(columns[:])+1, len(t.fields)
	return true
}

func (t *table) column(name string) int {
	return slices.IndexFunc(t.fields, func(field []byte) bool { return bytes.EqualFold(field, []byte(name)) })
}

func (t *table) split(line []byte, separator byte) {
	t.fields = t.fields[:0]
	if bytes.IndexByte(line, '"') < 0 {
		for {
			i := bytes.IndexByte(line, separator)
			if i < 0 {
				t.fields = append(t.fields, bytes.TrimSpace(line))
				return
			}
			t.fields, line = append(t.fields, bytes.TrimSpace(line[:i])), line[i+1:]
		}
	}
	t.buffer.Reset(bytes.NewReader(line))
	quoted := csv.NewReader(&t.buffer)
	quoted.Comma, quoted.LazyQuotes, quoted.TrimLeadingSpace = rune(separator), true, separator != '\t'
	fields, _ := quoted.Read() // a line that it cannot read has too few fields
	for _, field := range fields {
		t.fields = append(t.fields, bytes.TrimSpace([]byte(field)))
	}
}
