package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// A table prints as Markdown, without the rows and columns that have no figure.
type table struct {
	title string
	heads []string
	rows  [][]string
}

func (t *table) add(name string, cells ...string) {
	if strings.Join(cells, "") != "" {
		t.rows = append(t.rows, append([]string{name}, cells...))
	}
}

func (t *table) String() string {
	lines := make([]string, len(t.rows)+2)
	for column, head := range t.heads {
		cells := []string{head, ""}
		for _, row := range t.rows {
			cells = append(cells, row[column])
		}
		if slices.Max(cells[1:]) == "" {
			continue
		}
		width := 0
		for _, cell := range cells {
			width = max(width, utf8.RuneCountInString(cell))
		}
		cells[1] = strings.Repeat("-", width)
		for i, cell := range cells {
			lines[i] += fmt.Sprintf("| %-*s ", width, cell)
		}
	}
	return t.title + "\n\n" + strings.Join(lines, "|\n") + "|\n"
}

func figure(format string, x float64) string {
	if math.IsNaN(x) {
		return ""
	}
	return fmt.Sprintf(format, x)
}

func times(ratio float64) string { return figure("%.2f×", ratio) }

// atLeast and atMost say whether x meets a target, if there are both.
func atLeast(x, target float64) string { return verdict("≥", x, target, x >= target) }
func atMost(x, target float64) string  { return verdict("≤", x, target, x <= target) }

func verdict(sign string, x, target float64, met bool) string {
	if math.IsNaN(x) || math.IsNaN(target) || target == 0 {
		return ""
	}
	return fmt.Sprintf("%s %.3g %s", sign, target, outcome(met))
}

func outcome(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// geometricMean is missing unless there are n figures, as a target for the mean
// of a set says nothing about a part of it.
func geometricMean(xs []float64, n int) float64 {
	if len(xs) != n {
		return missing
	}
	sum := 0.0
	for _, x := range xs {
		sum += math.Log(x)
	}
	return math.Exp(sum / float64(n))
}
