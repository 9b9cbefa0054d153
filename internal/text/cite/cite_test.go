package cite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/internal/text/cite"
)

func TestQuotedTextIsOneShortLine(t *testing.T) {
	assert.Equal(t, `"a\nb\x1b"`, cite.Quote("a\nb\x1b"))
	assert.Less(t, len(cite.Quote(make([]byte, 1000))), 300)
}

func TestNearestIgnoresCase(t *testing.T) {
	assert.Equal(t, "FGMRES", cite.Nearest("fgmers", []string{"PCG", "FGMRES", "GMRES"}))
}
