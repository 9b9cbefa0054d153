//go:build mpi

package ranks

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed network.sh
var networkScript []byte

// NetworkJob is Job with each rank in a network namespace of its own, as if on another machine. They talk by TCP
// over a bridge that nothing else can reach. It skips the test where such namespaces cannot be made.
func NetworkJob(t testing.TB, n int, main func()) (output string, err error) {
	t.Helper()
	script, private := "", []string{"--map-root-user", "--net", "--uts"}
	if os.Getenv(jobVariable) == "" {
		script = filepath.Join(t.TempDir(), "network.sh")
		require.NoError(t, os.WriteFile(script, networkScript, 0o700))
		if !IsOpenMPI() {
			t.Skip("only Open MPI's mpirun is taught to enter the namespaces")
		}
		if out, err := exec.Command("unshare", append(private, script, "switch", script, "10.0.0.1", "true")...).CombinedOutput(); err != nil {
			t.Skipf("this machine cannot make network namespaces with unshare and ip: %v: %s", err, out)
		}
	}
	return job(t, n, main, func(ctx context.Context, n int, program string, args ...string) *exec.Cmd {
		var hosts []string
		for rank := range n {
			hosts = append(hosts, fmt.Sprint("10.0.0.", rank+1))
		}
		flags := strings.Fields("--allow-run-as-root --bind-to none --mca pml ob1 --mca btl self,tcp --mca plm_rsh_no_tree_spawn 1 --mca routed direct -x " + jobVariable)
		return launcher(ctx, "unshare", private, []string{script, "switch", "mpirun", "--mca", "plm_rsh_agent", script, "--host", strings.Join(hosts, ",")}, flags, []string{program}, args)
	})
}

// SetLink takes down the link of a rank of a NetworkJob, or brings it up.
func SetLink(t testing.TB, state string) {
	t.Helper()
	out, err := exec.Command("ip", "link", "set", "dev", "weir0", state).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
