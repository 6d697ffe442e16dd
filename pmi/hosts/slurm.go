package hosts

import (
	"fmt"
	"slices"
	"strings"
)

// FromSlurm returns the hosts of the Slurm allocation that the environment
// describes, or nil and no error outside one. Pass os.Getenv.
//
// Slots come from SLURM_TASKS_PER_NODE, or else SLURM_JOB_CPUS_PER_NODE. Within
// a step the former covers only the step's nodes, and is passed over if those
// are fewer than the allocation's.
func FromSlurm(getenv func(string) string) ([]Host, error) {
	variable := "SLURM_JOB_NODELIST"
	if getenv(variable) == "" {
		variable = "SLURM_NODELIST" // its older name
	}
	list := getenv(variable)
	if list == "" {
		return nil, nil
	}
	hosts, err := ParseList(list)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	var mismatch error
	for _, name := range []string{"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"} {
		if getenv(name) == "" {
			continue
		}
		counts, err := parseCounts(getenv(name))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if len(counts) == len(hosts) {
			for i := range hosts {
				hosts[i].Slots = counts[i]
			}
			return hosts, nil
		}
		mismatch = fmt.Errorf("%s covers %d nodes and %s names %d: list the hosts yourself",
			name, len(counts), variable, len(hosts))
	}
	if mismatch != nil {
		return nil, mismatch
	}
	return hosts, nil
}

// parseCounts turns "2(x3),1" into 2, 2, 2, 1.
func parseCounts(text string) ([]int, error) {
	var counts []int
	total := 0
	for run := range strings.SplitSeq(text, ",") {
		count, nodes, err := parseRun(run)
		if err != nil {
			return nil, err
		}
		if len(counts)+nodes > MaxHosts {
			return nil, errTooManyHosts
		}
		total += count * nodes
		if total > MaxRanks {
			return nil, errTooManySlots
		}
		counts = append(counts, slices.Repeat([]int{count}, nodes)...)
	}
	return counts, nil
}

func parseRun(run string) (count, nodes int, err error) {
	countText, repeat, repeated := strings.Cut(run, "(x")
	count, err = parseCount("the count", countText, MaxRanks)
	if err != nil || !repeated {
		return count, 1, err
	}
	nodesText, closed := strings.CutSuffix(repeat, ")")
	if !closed {
		return 0, 0, fmt.Errorf("%.40q is not closed: write a repeated count as 2(x3)", run)
	}
	nodes, err = parseCount("the repetition", nodesText, MaxHosts)
	return count, nodes, err
}
