package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/weir/weir/internal/hostmem"
)

//go:embed peers.py
var script string

// noLibrary is the script's exit code when Python lacks the library, or the library a GPU.
const noLibrary = 3

func (b *bench) peers() (failed error) {
	if _, err := exec.LookPath(b.python); err != nil {
		b.say("\nPyTorch and CuPy were left out: %v.", err)
		return nil
	}
	b.table("PyTorch and CuPy on the same work. Their products are cuSPARSE's, and their pools are called from Python, whose own time is included.",
		"Peer", "SpMV, µs", "Weir's speed beside it", "Allocate and free, ns", "The pool's speed beside it")
	for _, library := range []string{"torch", "cupy"} {
		if err := b.peer(library); err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", library, err))
		}
	}
	return failed
}

func (b *bench) peer(library string) error {
	a, sizes := b.poisson, make([]int, 4096)
	for i := range sizes {
		sizes[i] = churnSize(i)
	}
	rows, _ := a.Dims()
	_, card, _ := strings.Cut(b.device.Info().Name, ":")
	task, err := json.Marshal(map[string]any{
		"library": library, "card": json.Number(card), "rows": rows, "entries": a.Nonzeros(),
		"rounds": b.rounds, "launches": b.launches, "pairs": b.pairs, "live": liveBlocks, "sizes": sizes,
	})
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(b.ctx, b.python, "-c", script, string(task))
	cmd.Stdin = io.MultiReader(raw(a.Offsets()), raw(a.Columns()), raw(a.Values()))
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if exit.ExitCode() == noLibrary {
			b.say("| %s: %s | | | | |", library, bytes.TrimSpace(out))
			return nil
		}
		return fmt.Errorf("%w: %s", err, exit.Stderr)
	} else if err != nil {
		return err
	}
	var peer struct {
		Version       string
		Product, Pair float64 // seconds
	}
	if err := json.Unmarshal(out, &peer); err != nil {
		return fmt.Errorf("reading %q: %w", out, err)
	}
	b.say("| %s %s | %.1f | %s | %.0f | %s |", library, peer.Version,
		1e6*peer.Product, beside(peer.Product, b.product), 1e9*peer.Pair, beside(peer.Pair, b.pair))
	return nil
}

func raw[T any](v []T) io.Reader { return bytes.NewReader(hostmem.Bytes(v)) }

// beside is empty if Weir's own measurement failed.
func beside(peer float64, weir time.Duration) string {
	if weir == 0 {
		return ""
	}
	return fmt.Sprintf("%.3g×", peer/weir.Seconds())
}
