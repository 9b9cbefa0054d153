package sparse_test

import (
	"fmt"
	"log"

	"github.com/weir/weir/sparse"
)

func Example() {
	//  2 -1  0
	// -1  2 -1
	//  0 -1  2
	a, err := sparse.NewCSR(3, 3,
		[]int32{0, 2, 5, 7},
		[]int32{0, 1, 0, 1, 2, 1, 2},
		[]float64{2, -1, -1, 2, -1, -1, 2})
	if err != nil {
		log.Fatal(err)
	}
	y := make([]float64, 3)
	a.MulVec(y, []float64{1, 2, 3})
	fmt.Println(y)
	// Output: [0 0 4]
}

// Two springs in a row each add a 2×2 block, and the blocks overlap at the middle node.
func ExampleFromTriplets() {
	i := []int32{0, 0, 1, 1, 1, 1, 2, 2}
	j := []int32{0, 1, 0, 1, 1, 2, 1, 2}
	a, err := sparse.FromTriplets(3, 3, i, j, []float64{1, -1, -1, 1, 1, -1, -1, 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(a.Values())

	// The second spring stiffens. The pattern stays, so nothing is sorted or allocated again.
	assembly, _ := sparse.NewAssembly(a)
	entries := make([]float64, a.Nonzeros())
	assembly.Sum(entries, []float64{1, -1, -1, 1, 5, -5, -5, 5})
	fmt.Println(entries)
	// Output:
	// [1 -1 -1 2 -1 -1 1]
	// [1 -1 -1 6 -5 -5 5]
}
