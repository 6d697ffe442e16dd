package bench

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A ucxOutcome is what one run of ucx_perftest found.
type ucxOutcome struct {
	median float64 // in microseconds; of half a round trip in a latency test
	rate   float64 // messages a second, in both directions together
}

// parseUCX reads the output of ucx_perftest -f -v: a line of names and one of figures,
// among whatever the library has logged.
func parseUCX(output string) (ucxOutcome, error) {
	var names []string
	for line := range strings.Lines(output) {
		fields := strings.Split(strings.TrimSpace(line), ",")
		if fields[0] == "iterations" {
			names = fields
		} else if outcome, ok := parseUCXRow(names, fields); ok {
			return outcome, nil
		}
	}
	return ucxOutcome{}, fmt.Errorf("%s printed no figures, but %q", ucxProgram, output)
}

func parseUCXRow(names, fields []string) (outcome ucxOutcome, ok bool) {
	if len(fields) != len(names) {
		return outcome, false
	}
	row := map[string]float64{}
	for i, field := range fields {
		figure, err := strconv.ParseFloat(strings.TrimSpace(field), 64)
		if err != nil {
			return outcome, false
		}
		row[names[i]] = figure
	}
	outcome = ucxOutcome{median: row["50.0_percentile_lat"], rate: row["overall_mr"]}
	// The rate is rounded to a whole number, so a low one has more digits as a time.
	if micros := row["overall_lat"]; outcome.rate < 1000*micros {
		outcome.rate = 1e6 / micros
	}
	usable := func(figure float64) bool { return figure > 0 && figure <= math.MaxFloat32 }
	return outcome, usable(outcome.median) && usable(outcome.rate)
}
