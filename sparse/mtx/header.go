package mtx

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/text/cite"
	"github.com/weir/weir/sparse"
)

// A header is all that comes before a file's values.
type header struct {
	// From the banner.
	bannerLine     int
	array, pattern bool
	complex        bool    // each value is two numbers
	hermitian      bool    // a mirror image is conjugated too
	vector         bool    // there is one column, and neither size line nor entries mention it
	mirror         float64 // A(j, i) is mirror × A(i, j), or 0 for a general matrix
	unsure         bool    // the banner says both general and symmetric, so the entries decide
	nvamg          bool    // the banner is %%MatrixNVAMG

	// From %%AMGX lines.
	blockRows, blockCols          int
	base                          int // the first index
	hasDiagonal, hasRHS, hasGuess bool

	// From the size line.
	rows, cols int
	count      int // of entries, or of an array's values
	sizeLine   int
	byBlocks   bool // it has the six numbers of a %%MatrixNVAMG file
}

const exampleBanner = "%%MatrixMarket matrix coordinate real general"

func (h *header) readHeader(s *scanner) error {
	*h = header{blockRows: 1, blockCols: 1, base: 1}
	var bannered bool
	for {
		var ok bool
		s.rest, ok = s.lines.Next()
		if !ok {
			if bannered {
				return s.fail("the file is truncated: it ends before the size line")
			}
			return s.fail("the file is empty: it has no banner such as %q", exampleBanner)
		}
		if s.more() {
			break
		}
		line := bytes.TrimSpace(s.rest)
		words := strings.Fields(strings.ToLower(string(bytes.TrimLeft(line, "%"))))
		if len(words) == 0 {
			continue
		}
		var err error
		directive := bytes.HasPrefix(line, []byte("%%")) && line[2] > ' '
		switch {
		case words[0] == "matrixmarket" && !bannered:
			bannered, err = true, h.readBanner(s, words[1:])
		case words[0] == "matrixnvamg" && !bannered:
			bannered, h.nvamg = true, true
			if len(words) > 1 && words[1] == "matrix" {
				err = h.readBanner(s, words[1:])
			}
		case directive && (words[0] == "amgx" || words[0] == "nvamg"):
			err = h.readExtension(s, words[1:])
		case directive && words[0] == "nvamgbinary":
			err = s.fail("AmgX's binary format starts with exactly %q: this file has been changed as if it were text", binaryBanner)
		}
		if err != nil {
			return err
		}
	}
	if !bannered {
		return s.fail("not a Matrix Market file: it starts with %s, not a banner such as %q", cite.Quote(s.rest), exampleBanner)
	}
	return h.readSize(s)
}

func (h *header) readBanner(s *scanner, words []string) error {
	if len(words) == 5 && words[1] == "coordinate" && slices.Contains(words[3:], "general") && slices.Contains(words[3:], "symmetric") {
		h.unsure, words[3], words = true, "general", words[:4]
	}
	if len(words) != 4 {
		return s.fail("the banner needs four words after %%%%MatrixMarket, as in %q, and has %d", exampleBanner, len(words))
	}
	h.bannerLine = s.lines.Number()
	object, format, field, symmetry := words[0], words[1], words[2], words[3]
	h.vector, h.array = object == "vector", format == "array"
	if !h.vector && object != "matrix" {
		return s.fail("the banner's object is %s, not matrix or vector", cite.Quote(object))
	}
	if !h.array && format != "coordinate" {
		return s.fail("the banner's format is %s, not coordinate or array", cite.Quote(format))
	}
	switch field {
	case "real", "double", "integer", "unsigned-integer":
	case "pattern":
		h.pattern = true
		if h.array {
			return s.fail("an array file cannot be a pattern")
		}
	case "complex":
		h.complex, s.complex = true, true
	default:
		return s.fail("the banner's field is %s, not real, complex, integer or pattern", cite.Quote(field))
	}
	switch symmetry {
	case "general":
	case "symmetric", "hermitian":
		h.mirror, h.hermitian = 1, symmetry == "hermitian"
	case "skew-symmetric":
		h.mirror = -1
	default:
		return s.fail("the banner's symmetry is %s, not general, symmetric, hermitian or skew-symmetric", cite.Quote(symmetry))
	}
	return nil
}

// readExtension takes the words of an %%AMGX line. As in AmgX, a word with no
// meaning is passed over. A misspelt one cannot change the result silently: it
// leaves values unaccounted for, or an index of 0.
func (h *header) readExtension(s *scanner, words []string) error {
	var sizes []int
	for _, word := range words {
		switch word {
		case "diagonal":
			h.hasDiagonal = true
		case "rhs":
			h.hasRHS = true
		case "solution":
			h.hasGuess = true
		case "base0":
			h.base = 0
		}
		if n, err := strconv.Atoi(word); err == nil {
			sizes = append(sizes, n)
			if n < 1 || n > sparse.MaxSize || len(sizes) > 2 {
				return s.fail("a block size is one or two positive numbers, not %v", sizes)
			}
			h.blockRows, h.blockCols = sizes[0], n
		}
	}
	return nil
}

func (h *header) readSize(s *scanner) (err error) {
	h.sizeLine = s.lines.Number()
	if h.rows, err = s.whole("size line's number of rows"); err != nil {
		return err
	}
	if h.vector {
		h.cols = 1
	} else if h.cols, err = s.whole("size line's number of columns"); err != nil {
		return err
	}
	if max(h.rows, h.cols) > sparse.MaxSize {
		return s.fail("the size is %d×%d, over the limit of %d a side", h.rows, h.cols, sparse.MaxSize)
	}
	last := "the size on an array's size line"
	switch {
	case !h.array:
		if h.count, err = s.whole("size line's number of entries"); err != nil {
			return err
		}
		last = "the size and the number of entries on the size line"
		if h.nvamg && s.more() {
			if err := h.readBlockSize(s); err != nil {
				return err
			}
			last = "the six numbers of the size line"
		}
	case h.mirror == 0:
		h.count = h.rows * h.cols
	default:
		h.count = h.rows * (h.rows + int(h.mirror)) / 2
	}

	square := h.rows == h.cols && h.blockRows == h.blockCols
	switch {
	case h.count > sparse.MaxSize:
		return s.fail("the size line claims %d entries, over the limit of %d", h.count, sparse.MaxSize)
	case h.rows%h.blockRows != 0 || h.cols%h.blockCols != 0:
		return s.fail("a %d×%d matrix does not divide into %d×%d blocks", h.rows, h.cols, h.blockRows, h.blockCols)
	case (h.mirror != 0 || h.unsure) && h.rows != h.cols:
		return s.fail("a symmetric matrix must be square, not %d×%d", h.rows, h.cols)
	case (h.hasDiagonal || h.mirror != 0 || h.unsure) && !square:
		return s.fail("the matrix and its blocks must be square to have a separate diagonal or symmetry")
	case h.array && (h.hasDiagonal || h.blockRows*h.blockCols > 1):
		return s.fail("an array file cannot have blocks or a separate diagonal")
	case h.mirror != 0 && h.count%(h.blockRows*h.blockCols) != 0:
		return s.fail("%d entries do not make whole %d×%d blocks", h.count, h.blockRows, h.blockCols)
	}
	return s.endLine(last)
}

// mirrored reports whether the entry at (i, j) also stands for (j, i). The
// blocks on the diagonal are written whole.
func (h *header) mirrored(i, j int32) bool {
	if h.mirror == 0 || i == j {
		return false
	}
	b := int32(h.blockRows)
	return b == 1 || i/b != j/b
}
