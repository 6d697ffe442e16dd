package doctor

import (
	"fmt"
	"io"
)

// A Level says how much a finding matters.
type Level string

// The levels, from the least.
const (
	Healthy  Level = "healthy"  // there is no finding
	Note     Level = "note"     // good to know
	Advice   Level = "advice"   // AF_XDP works, and could be faster
	Degraded Level = "degraded" // messages arrive, but not on the fast path
	Broken   Level = "broken"   // messages do not arrive
)

var levels = map[Level]struct{ rank, status int }{
	Healthy: {0, 0}, Note: {1, 0}, Advice: {2, 0}, Degraded: {3, 2}, Broken: {4, 3},
}

// ExitStatus returns the status of a health check. 1 is left for a check that could not run.
func (l Level) ExitStatus() int { return levels[l].status }

// Compare returns a positive number if l is worse than other, and a negative one if it is better.
func (l Level) Compare(other Level) int { return levels[l].rank - levels[other].rank }

// A Finding is a shortfall or a limit.
type Finding struct {
	Level   Level  `json:"level"`
	Problem string `json:"problem"`
	// Command mends it, if any can. Words in capitals are for the operator to fill in.
	Command string `json:"command,omitempty"`
}

// Findingf returns a finding that has no command yet.
func Findingf(level Level, format string, args ...any) Finding {
	return Finding{Level: level, Problem: fmt.Sprintf(format, args...)}
}

// Mend returns the finding with a command.
func (f Finding) Mend(format string, args ...any) Finding {
	f.Command = fmt.Sprintf(format, args...)
	return f
}

// Worst returns the highest level among the findings.
func Worst(findings []Finding) Level {
	worst := Healthy
	for _, f := range findings {
		if f.Level.Compare(worst) > 0 {
			worst = f.Level
		}
	}
	return worst
}

// Print writes the findings, each with its command on a line of its own.
func Print(w io.Writer, findings []Finding) {
	for _, f := range findings {
		fmt.Fprintf(w, "  %s: %s\n", f.Level, f.Problem)
		if f.Command != "" {
			fmt.Fprintf(w, "      %s\n", f.Command)
		}
	}
}
