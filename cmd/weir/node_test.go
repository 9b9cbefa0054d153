package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shuffledGrid returns the files of a grid of nodes with two rows each, in a random order, and of its coordinates and some vectors.
func shuffledGrid(side int) map[string]string {
	nodes := side * side
	to, places := rand.New(rand.NewPCG(1, 1)).Perm(nodes), make([]string, 2*nodes)
	var a, mass, b strings.Builder
	count := 0
	for v, node := range to {
		places[node], places[nodes+node] = fmt.Sprintln(v%side), fmt.Sprintln(v/side)
		for i := 2*node + 1; i <= 2*node+2; i++ {
			fmt.Fprintln(&a, i, i, 4.1+float64(i%3))
			fmt.Fprintln(&mass, i, i, 1+i%5)
			fmt.Fprintln(&b, i%7, "\n", i%4)
			for _, u := range []int{v - 1, v + 1, v - side, v + side} {
				if u >= 0 && u < nodes && (u/side == v/side || u%side == v%side) {
					fmt.Fprintln(&a, i, i+2*(to[u]-node), -1)
					count++
				}
			}
		}
	}
	return map[string]string{
		"a.mtx":     coordinate + fmt.Sprintln(2*nodes, 2*nodes, count+2*nodes) + a.String(),
		"mass.mtx":  coordinate + fmt.Sprintln(2*nodes, 2*nodes, 2*nodes) + mass.String(),
		"b.mtx":     array + fmt.Sprintln(2*nodes, 2) + b.String(),
		"nodes.mtx": array + fmt.Sprintln(nodes, 2) + strings.Join(places, ""),
	}
}

func TestAListOfDevicesGivesTheAnswerOfOneInTheFilesOrder(t *testing.T) {
	scratch(t, shuffledGrid(18))
	for _, args := range []string{"a.mtx --rhs b.mtx --guess b.mtx", "a.mtx --coords nodes.mtx --rhs a-ones", "a.mtx --keep-order"} {
		solveJSON(t, 0, args+" --tol 1e-10 --device host")
		want := solution(t, "x.mtx")
		team := solveJSON(t, 0, args+" --tol 1e-10 --device host,HOST,host")
		assert.InDeltaSlice(t, want, solution(t, "x.mtx"), 1e-6, args)
		assert.Equal(t, 3.0, team["ranks"])
		assert.Equal(t, !strings.Contains(args, "keep"), strings.Contains(fmt.Sprint(team["notes"]), "repartitioned"), args)
	}
	eigenvalues := func(device string) any {
		return weir(strings.Fields("eigen a.mtx --mass mass.mtx --count 2 --json --device "+device)...).object(t, 0)["eigenvalues"]
	}
	assert.InEpsilonSlice(t, eigenvalues("host"), eigenvalues("host,host"), 1e-9)

	team := weir("solve", "--problem", "poisson2d:6", "--json", "--device", "sim:0, sim:1").object(t, 0)
	assert.Equal(t, []any{2.0, 0.0, "converged"}, []any{team["ranks"], team["leaked_bytes"], team["status"]})
}

func TestABadListOfDevicesOrABadFileForOneExitsWithTwo(t *testing.T) {
	files := shuffledGrid(9)
	files["bad.mtx"] = files["a.mtx"][:len(files["a.mtx"])-3] + "x\n"
	scratch(t, files)
	for args, want := range map[string]string{
		"a.mtx --device host,":                               "must name each",
		"a.mtx --device auto,auto":                           "must name each",
		"a.mtx --device sim:0,gpu":                           `"gpu" is not`,
		"a.mtx --device sim:0,sim:99":                        "from 1 to 64 devices",
		"a.mtx --device host,cuda:77":                        "cuda:77",
		"a.mtx --device host,sim":                            "kind of device",
		"a.mtx --device host,host --memory log(path=l)>pool": "one file",
		"a.mtx --device host,host --rhs nodes.mtx":           "--rhs nodes.mtx: its size is 81×2",
		"none.mtx --device host,host":                        "none.mtx: ",
		"bad.mtx --device host,host,host":                    `bad.mtx: line 740: the value "x"`,
	} {
		o := weir(strings.Fields("solve " + args)...)
		require.Equal(t, 2, o.code, args)
		assert.Contains(t, o.stderr, want, args)
	}
}
