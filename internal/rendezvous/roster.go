package rendezvous

import (
	"fmt"
	"strconv"
	"strings"
)

// maxRuns bounds the runs of ranks that an error lists.
const maxRuns = 20

// A roster records which processes have joined a job.
type roster struct {
	addr    string
	owner   identity         // the process that runs the server
	members map[int]identity // by rank; the owner is one from the start
}

// isOtherJob reports whether a process is known to be of another job, so that this one can go on without it.
func (r *roster) isOtherJob(who identity) bool { return who.Job != r.owner.Job }

func (r *roster) complete() bool { return len(r.members) == r.owner.Size }

// admit adds a process, or says why it cannot be a rank.
func (r *roster) admit(who identity) error {
	first, doubled := r.members[who.Rank]
	switch {
	case r.isOtherJob(who):
		return fmt.Errorf("two jobs meet at %s: %s, and %s; give each its own %s", r.addr, r.owner.job(), who.job(), addrVariable)
	case who.Size != r.owner.Size || who.Rank < 0 || who.Rank >= who.Size:
		return fmt.Errorf("two jobs meet at %s: %s, and %s; give each its own %s or, if they are one job, all ranks the same %s",
			r.addr, r.owner.job(), who.job(), addrVariable, sizeVariable)
	case doubled && who != r.owner:
		return fmt.Errorf("rank %d has come to %s twice, as %s and as %s%s; give each process its own rank or, "+
			"if these are two jobs, each job its own %s", who.Rank, r.addr, first.process(), who.process(), r.missingSoFar(), addrVariable)
	}
	r.members[who.Rank] = who
	return nil
}

func (r *roster) missingSoFar() string {
	if r.complete() {
		return ""
	}
	return ", while " + r.missing()
}

// missing returns a clause such as "ranks 2, 5-7 of 8 are missing". The roster must not be complete.
func (r *roster) missing() string {
	var runs []string
	for rank := 0; rank < r.owner.Size; rank++ {
		first := rank
		for rank < r.owner.Size && !r.has(rank) {
			rank++
		}
		switch last := rank - 1; {
		case last == first:
			runs = append(runs, strconv.Itoa(first))
		case last > first:
			runs = append(runs, fmt.Sprintf("%d-%d", first, last))
		}
	}
	count := r.owner.Size - len(r.members)
	if count == 1 {
		return fmt.Sprintf("rank %s of %d is missing", runs[0], r.owner.Size)
	}
	list := strings.Join(runs[:min(len(runs), maxRuns)], ", ")
	if len(runs) > maxRuns {
		list += fmt.Sprintf(" and more, %d in all,", count)
	}
	return fmt.Sprintf("ranks %s of %d are missing", list, r.owner.Size)
}

func (r *roster) has(rank int) bool {
	_, ok := r.members[rank]
	return ok
}
