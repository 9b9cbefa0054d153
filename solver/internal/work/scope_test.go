package work_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/solver/internal/work"
)

type closes int

func (c *closes) Close() error {
	*c++
	return nil
}

func TestManyScopesCloseOnceEachInLinearTime(t *testing.T) {
	const n = 100_000
	var count closes
	root, scopes := new(work.Job).Root(), make([]*work.Scope, n)
	for i := range scopes {
		scopes[i] = root.Sub()
		scopes[i].Keep(&count)
	}
	start := time.Now()
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(n)[:n/2] {
		scopes[i].Close()
	}
	require.EqualValues(t, n/2, count)
	require.True(t, root.Clear())
	require.EqualValues(t, n, count)
	require.Less(t, time.Since(start), 5*time.Second) // it takes milliseconds
}
