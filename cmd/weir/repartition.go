package main

import (
	"context"
	"fmt"

	"github.com/weir/weir/solver/partition"
	"github.com/weir/weir/sparse"
)

// repartition moves a file's rows, and the axes of their nodes, if that saves the ranks much.
// Vectors that are read after it follow them, and writeOut puts them back.
func (j *matrixJob) repartition(ctx context.Context, m *matrix, axes [][]float64) (err error) {
	if j.world.Size() == 1 || j.path == "" || j.keepOrder {
		return nil
	}
	if j.plan, err = partition.New(ctx, j.world, m.re.(*sparse.Rows), partition.Options{BlockSize: m.blockSize, Coordinates: axes}); err != nil {
		return j.own(err)
	}
	if err := j.moveMatrix(ctx, m); err != nil {
		return err
	}
	return j.move(ctx, (*partition.Plan).Forward, axes, m.rhs.re, m.rhs.im, m.guess.re, m.guess.im)
}

func (j *matrixJob) moveMatrix(ctx context.Context, m *matrix) (err error) {
	m.moved = j.plan != nil
	for _, part := range []*sparse.Matrix{&m.re, &m.im} {
		if m.moved && *part != nil && err == nil {
			*part, err = j.plan.Matrix(ctx, (*part).(*sparse.Rows))
		}
	}
	return j.own(err)
}

// move replaces each column by what the plan, if there is one, makes of it.
func (j *matrixJob) move(ctx context.Context, way func(*partition.Plan, context.Context, []float64) ([]float64, error), lists ...[][]float64) (err error) {
	for _, columns := range lists {
		for k := 0; j.plan != nil && k < len(columns) && err == nil; k++ {
			columns[k], err = way(j.plan, ctx, columns[k])
		}
	}
	return j.own(err)
}

func (j *matrixJob) notePlan(r *jobReport) {
	if j.plan != nil {
		j.note(r, fmt.Sprintf("the rows were repartitioned, so %.1f%% of the entries join two ranks, and not %.1f%%", 100*j.plan.After, 100*j.plan.Before))
	}
}
