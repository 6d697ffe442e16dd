package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A table builds the text of a report.
type table struct {
	strings.Builder
	format string // of a row, with a %s verb for each cell
}

func (t *table) printf(format string, args ...any) { fmt.Fprintf(t, format, args...) }

// row adds a line. It prints a float64 as a figure, and leaves the cells after the last one empty.
func (t *table) row(cells ...any) {
	texts := slices.Repeat([]any{""}, strings.Count(t.format, "%"))
	for i, cell := range cells[:min(len(cells), len(texts))] {
		if value, ok := cell.(float64); ok {
			cell = figure(value)
		}
		texts[i] = fmt.Sprint(cell)
	}
	t.WriteString(strings.TrimRight(fmt.Sprintf(t.format, texts...), " ") + "\n")
}

// absence adds why a contender did not run, if there is a reason.
func (t *table) absence(name Contender, why string) {
	if why != "" {
		t.printf("%s did not run: %s.\n", name, why)
	}
}

// figure shows three digits of a value, or all its whole ones. A dash marks one that is missing.
func figure(v float64) string {
	if v == 0 {
		return "-"
	}
	decimals := min(max(2-int(math.Floor(math.Log10(v))), 0), 2)
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

func factor(v float64) string {
	if v == 0 {
		return "-"
	}
	return figure(v) + "×"
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// Conditions are what a study reports beside its figures.
type Conditions struct {
	CPUs     []int  `json:"cpus,omitempty"` // of the client and the server, if they were pinned
	Rounds   int    `json:"rounds"`
	Endpoint string `json:"endpoint"` // how the client's endpoint describes itself
	Traffic  Ends   `json:"traffic"`  // shows which device carried xnic's data
}

func (c Conditions) footer() string {
	both := c.Traffic.Client
	both.add(c.Traffic.Server)
	return fmt.Sprintf("\nRounds: %d, on CPUs %d and %d. Figures are medians, counts are totals, and contents were checked.\n"+
		"Endpoint: %s\nDatagrams at all ends: %s.\n", c.Rounds, c.CPUs[0], c.CPUs[1], c.Endpoint, both)
}
