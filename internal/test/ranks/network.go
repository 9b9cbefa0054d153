//go:build mpi

package ranks

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

//go:embed network.sh
var networkScript []byte

// outcomesVariable names the folder in which each rank of a NetworkJob leaves a file at its end.
const outcomesVariable = "WEIR_TEST_OUTCOMES"

// networkLimit is how long a NetworkJob may take.
const networkLimit = time.Minute

// private has unshare make namespaces whose processes all die with it.
var private = strings.Fields("--map-root-user --net --uts --pid --mount-proc --kill-child")

// NetworkJob runs main on n MPI ranks, each in a network namespace of its own, as if on another machine. They talk by
// TCP over a bridge that nothing else can reach. It skips the test where such namespaces cannot be made.
//
// A rank that is cut off cannot reach mpirun, which may then never end. So the ranks report in files, and the job is
// killed once all have.
func NetworkJob(t testing.TB, n int, main func()) {
	t.Helper()
	if dir := os.Getenv(outcomesVariable); dir != "" {
		main()
		namespace, err := os.Readlink("/proc/self/ns/net")
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, namespace), nil, 0o600))
		time.Sleep(networkLimit) // to exit would end the other ranks
		return
	}
	scratch, outcomes := t.TempDir(), t.TempDir()
	script := filepath.Join(scratch, "network.sh")
	require.NoError(t, os.WriteFile(script, networkScript, 0o700))
	if !IsOpenMPI() {
		t.Skip("only Open MPI's mpirun is taught to enter the namespaces")
	}
	if out, err := exec.Command("unshare", slices.Concat(private, []string{script, "switch", script, "10.0.0.1", "true"})...).CombinedOutput(); err != nil {
		t.Skipf("this machine cannot make network namespaces with unshare and iproute2's ip: %v: %s", err, out)
	}

	var hosts []string
	for rank := range n {
		hosts = append(hosts, fmt.Sprint("10.0.0.", rank+1))
	}
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, kill := context.WithTimeout(t.Context(), networkLimit)
	defer kill()
	cmd := exec.CommandContext(ctx, "unshare", slices.Concat(private,
		[]string{script, "switch", "mpirun", "--mca", "plm_rsh_agent", script, "--mca", "orte_tmpdir_base", scratch},
		strings.Fields("--allow-run-as-root --bind-to none --mca pml ob1 --mca btl self,tcp --mca plm_rsh_no_tree_spawn 1 --mca routed direct"),
		[]string{"-x", outcomesVariable + "=" + outcomes, "--host", strings.Join(hosts, ","), self, "-test.run=" + only(t)})...)
	reported := func() bool {
		files, err := os.ReadDir(outcomes)
		return err == nil && len(files) == n
	}
	go func() {
		for ctx.Err() == nil && !reported() {
			time.Sleep(20 * time.Millisecond)
		}
		kill()
	}()
	out, err := cmd.CombinedOutput()
	require.True(t, reported(), "not every rank, in a namespace of its own, came to the end: %v\n%s", err, out)
}

// CutLink takes down the link of a rank of a NetworkJob.
func CutLink(t testing.TB) {
	t.Helper()
	out, err := exec.Command("ip", "link", "set", "dev", "weir0", "down").CombinedOutput()
	require.NoError(t, err, "%s", out)
}
