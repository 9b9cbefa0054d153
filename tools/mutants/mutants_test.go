package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// toy is a module with a call for each fate that a mutant can have.
var toy = map[string]string{
	"go.mod": "module toy\n\ngo 1.26\n",
	"queue/queue.go": `package queue

import ("sync"; "time")

type Queue struct{ Waits int }

func (q *Queue) Wait() (time.Duration, error) { q.Waits++; return 1, nil }
func (q *Queue) Busy() bool { return false }

func Near(q *Queue) { q.Wait() }
func Far(q *Queue) bool { return q.Busy() }
func Unchecked(q *Queue) { q.Wait() }
func Unreached(q *Queue) { q.Wait() }
func Fickle(q *Queue) { q.Wait() }
func Crash(q *Queue) time.Duration { d, _ := q.Wait(); return 1 / d }
func Other() { new(sync.WaitGroup).Wait() }
`,
	"queue/queue_test.go": `package queue

import ("os"; "testing")

func firstTime() bool { return os.Mkdir("once", 0o700) == nil }

func TestUnchecked(t *testing.T) { Unchecked(new(Queue)) }
func TestFickle(t *testing.T) { var q Queue; if Fickle(&q); q.Waits == 0 && firstTime() { t.Fail() } }
func TestMisuse(t *testing.T) { var q Queue; if Unchecked(&q); q.Waits == 0 { t.Fail() } }
func TestNear(t *testing.T) { var q Queue; if Near(&q); q.Waits == 0 { t.Fail() } }
func TestCrash(t *testing.T) { Crash(new(Queue)) }
`,
	"above/above_test.go": `package above

import ("testing"; "toy/queue")

func TestBroken(t *testing.T) { queue.Unchecked(new(queue.Queue)); t.Fail() }
func TestFar(t *testing.T) { if queue.Far(nil) { t.Fail() } }
`,
}

func toyPlan(t *testing.T) plan {
	dir := t.TempDir()
	for name, text := range toy {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	t.Setenv("GOWORK", "off")
	return plan{
		dir: dir, packages: []string{"./..."}, calls: []string{"queue.Queue.Wait", "Busy"}, runs: 3,
		unfair: regexp.MustCompile("Misuse"),
	}
}

func TestAMutantDiesOnlyByATestThatPassesWithoutItAndAlwaysFailsWithIt(t *testing.T) {
	var out strings.Builder
	err := toyPlan(t).run(&out)
	require.ErrorContains(t, err, "3 survived")
	require.ErrorContains(t, err, "above.TestBroken fails with nothing taken out")
	require.Equal(t, `killed    queue/queue.go:10 q.Wait()
            by queue.TestNear
killed    queue/queue.go:11 q.Busy()
            by above.TestFar
SURVIVED  queue/queue.go:12 q.Wait()
SURVIVED  queue/queue.go:13 q.Wait()
SURVIVED  queue/queue.go:14 q.Wait()
killed    queue/queue.go:15 q.Wait()
            by queue.TestCrash
3 of 6 mutants killed, each by a test that failed 3 times of 3
`, out.String())
}

func TestAChoiceOrANameThatMatchesNothingIsAnError(t *testing.T) {
	var out strings.Builder
	p := toyPlan(t)
	p.list, p.only = true, regexp.MustCompile("Busy")
	require.NoError(t, p.run(&out))
	require.Equal(t, "queue/queue.go:11 q.Busy()\n", out.String())
	p.only = regexp.MustCompile("Idle")
	require.ErrorContains(t, p.run(&out), "none of the 6 calls")
	p.calls = []string{"queue.Queue.Await"}
	require.ErrorContains(t, p.run(&out), "there is no queue.Queue.Await")
}
