package partition_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/solver/partition"
	"github.com/weir/weir/sparse"
)

// Each of rank 0's rows is tied to one of rank 1's. After the move, no entry joins the two ranks.
func Example() {
	ranks, err := comm.InProcess(2)
	if err != nil {
		log.Fatal(err)
	}
	var wg sync.WaitGroup
	for _, c := range ranks {
		wg.Go(func() {
			ctx := context.Background()
			a, err := sparse.NewRows(4, []int32{0, 2, 4}, []int64{0, 2, 1, 3}, []float64{1, 1, 1, 1})
			if err != nil {
				log.Fatal(err)
			}
			plan, err := partition.New(ctx, c, a, partition.Options{})
			if err != nil {
				log.Fatal(err)
			}
			// Solve with plan.Matrix(ctx, a) and plan.Forward(ctx, b). The answer is plan.Back(ctx, x).
			if c.Rank() == 0 {
				fmt.Println(plan.Before, plan.After)
			}
		})
	}
	wg.Wait()
	// Output: 0.5 0
}
