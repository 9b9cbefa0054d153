package stack

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
)

// value is a parsed argument. A flag is an n of 0 or 1.
type value struct {
	n       int
	percent float64 // of free memory, in place of n
	list    []int
	text    string
}

func bytes(text string) (value, error) {
	// The library drops commas, which would read a decimal comma as ten times the size.
	n, err := humanize.ParseBytes(text)
	if err != nil || n > ledger.MaxSize || strings.Contains(text, ",") {
		return value{}, errors.New("is not a size such as 4096, 64KiB or 1.5GB, of at most 4 EiB")
	}
	if n == 0 && strings.ContainsAny(text, "123456789") {
		return value{}, errors.New("is less than a byte")
	}
	return value{n: int(n)}, nil
}

// size is bytes, or a percentage.
func size(text string) (value, error) {
	number, ok := strings.CutSuffix(text, "%")
	if !ok {
		return bytes(text)
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(percent >= 0 && percent <= 100) {
		return value{}, errors.New("is not a percentage from 0 to 100")
	}
	return value{percent: percent}, nil
}

// ceiling is a size that caps something. The Options structs read zero as no cap.
func ceiling(text string) (value, error) {
	v, err := size(text)
	if err == nil && v.n == 0 && v.percent == 0 {
		err = errors.New("allows nothing; leave it out for no limit")
	}
	return v, err
}

// sizes is bytes with "+" between them, or a range of doublings such as 1KiB..1MiB.
func sizes(text string) (v value, err error) {
	for part := range strings.SplitSeq(text, "+") {
		first, last, isRange := strings.Cut(part, "..")
		if !isRange {
			last = first
		}
		from, fromErr := bytes(strings.TrimSpace(first))
		to, toErr := bytes(strings.TrimSpace(last))
		if fromErr != nil || toErr != nil || from.n == 0 || from.n > to.n {
			return v, errors.New("is not a list of sizes such as 256+4KiB or 1KiB..1MiB")
		}
		for n := from.n; n > 0 && n <= to.n; n *= 2 {
			v.list = append(v.list, n)
		}
	}
	return v, nil
}

func count(text string) (value, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return value{}, errors.New("is not a whole number")
	}
	return value{n: int(n)}, nil
}

func flag(text string) (value, error) {
	i := slices.Index([]string{"false", "true", "no", "yes", "off", "on", "0", "1"}, strings.ToLower(text))
	if i < 0 {
		return value{}, errors.New("is not true or false")
	}
	return value{n: i % 2}, nil
}

func reuse(text string) (value, error) {
	i := slices.Index([]string{mr.ReuseOrdered: "ordered", mr.ReuseCompleted: "completed"}, strings.ToLower(text))
	if i < 0 {
		return value{}, errors.New("is not ordered or completed")
	}
	return value{n: i}, nil
}

func path(text string) (value, error) { return value{text: text}, nil }
