//go:build mpi

package ranks

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
)

// jobVariable tells a process that mpirun started which of a test's jobs it is in.
const jobVariable = "WEIR_TEST_MPI_JOB"

// MPI is Run on n processes. It starts mpirun on the test binary, which runs the
// calling test again in each. What the test does outside fn therefore happens in
// every process and in the parent, and nothing that fn stores reaches the parent.
// The test must take the same path in each, with the same names for its subtests.
// The processes inherit the environment, t.Setenv included. A failure on any rank
// ends the job, and fails the test with the output of all.
func MPI(t testing.TB, n int, fn func(t testing.TB, c comm.Comm)) {
	t.Helper()
	out, err := Job(t, n, func() {
		r, err := mpi.Open(mpi.Options{})
		require.NoError(t, err)
		world, err := r.World(t.Context())
		require.NoError(t, err)
		// A failure ends the process with MPI unfinalised, and so ends the job.
		run(t, []comm.Comm{world}, fn)
		require.NoError(t, r.Close())
	})
	require.NoError(t, err, "%s", out)
	if testing.Verbose() && out != "" {
		t.Log(out)
	}
}

// jobs counts the jobs of each running test.
var jobs sync.Map

// Job is MPI for a test that starts MPI itself, or expects the job to fail. In the
// parent it returns mpirun's output and error. In a process of this job it calls
// main and then ends the test. In a process of a later job it returns "", nil, so a
// job whose output is checked needs a test or subtest of its own.
func Job(t testing.TB, n int, main func()) (output string, err error) {
	t.Helper()
	count, _ := jobs.LoadOrStore(t, new(int))
	*count.(*int)++
	t.Cleanup(func() { jobs.Delete(t) })
	job := fmt.Sprintf("%s#%d", t.Name(), *count.(*int))
	switch os.Getenv(jobVariable) {
	case "":
	case job:
		ExitAtEnd(t)
		main()
		fmt.Println(finished)
		t.SkipNow()
	default:
		return "", nil
	}

	self, err := os.Executable()
	require.NoError(t, err)
	args := []string{"-test.run=" + only(t), "-test.v=" + strconv.FormatBool(testing.Verbose())}
	ctx, cancel := context.WithTimeout(t.Context(), limit+time.Minute)
	defer cancel()
	cmd := Command(ctx, n, self, args...)
	cmd.Env = append(os.Environ(), jobVariable+"="+job)
	out, err := cmd.CombinedOutput()
	require.NoError(t, ctx.Err(), "the job did not end:\n%s", out)
	if ran := strings.Count(string(out), finished); err == nil && ran != n {
		err = fmt.Errorf("%d of %d ranks reached the end of the job", ran, n)
	}
	return string(out), err
}

// only is the pattern for -test.run that matches just t.
func only(t testing.TB) string {
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	return strings.Join(levels, "/")
}

// ExitAtEnd has a process that mpirun started end by mpi.Exit once t has passed, as MPICH needs.
func ExitAtEnd(t testing.TB) {
	t.Cleanup(func() {
		if !t.Failed() {
			mpi.Exit(0)
		}
	})
}

// finished is printed by each rank, so that a job that ran nothing cannot pass.
const finished = "ranks: finished"

// IsOpenMPI reports whether mpirun is Open MPI's. Otherwise it is taken for MPICH's.
var IsOpenMPI = sync.OnceValue(func() bool {
	version, _ := exec.Command("mpirun", "--version").Output() // one that is missing fails again when it is needed
	return !bytes.Contains(version, []byte("HYDRA"))
})

// Command returns an mpirun of n processes that keeps to this machine.
func Command(ctx context.Context, n int, program string, args ...string) *exec.Cmd {
	flags := "-launcher fork -localhost localhost -genv MPIR_CVAR_CH4_NETMOD ucx -genv UCX_TLS self,sm"
	if IsOpenMPI() {
		flags = "--mca pml ob1 --mca btl self,vader --mca plm isolated --mca oob_tcp_if_include lo --oversubscribe --bind-to none --allow-run-as-root"
	}
	cmd := exec.CommandContext(ctx, "mpirun", slices.Concat(strings.Fields(flags), []string{"-n", strconv.Itoa(n), program}, args)...)
	// Unlike a kill, this lets mpirun end its ranks.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}
