// Package cite words the parts of a message that point into what a user wrote.
package cite

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// longest is the most bytes of a user's word that a message looks at.
const longest = 60

// Quote returns a user's text in quotes, cut short and escaped, so that a
// message that cites it stays one readable line.
func Quote[S ~string | ~[]byte](s S) string {
	if len(s) > longest {
		return strconv.Quote(strings.ToValidUTF8(string(s[:longest]), "")) + "…"
	}
	return strconv.Quote(string(s))
}

// Nearest returns the name that word is most likely a misspelling of. There
// must be at least one name.
func Nearest(word string, names []string) string {
	word = strings.ToLower(word[:min(len(word), longest)])
	distance := func(name string) int { return levenshtein.ComputeDistance(word, strings.ToLower(name)) }
	return slices.MinFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a, b))
	})
}

// Position returns the line and column, from 1, of the last of the first n bytes.
func Position(data []byte, n int64) (line, column int) {
	before := data[:max(min(n, int64(len(data)))-1, 0)]
	return bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
}
