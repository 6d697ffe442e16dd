package bench

import (
	"strings"
	"testing"
)

const (
	lammpsLog  = "Loop time of 0.5 on 2 procs for 100 steps with 864 atoms\n"
	gromacsLog = "               Core t (s)   Wall t (s)        (%)\n       Time:        4.000        2.000      200.0\n"
)

func TestAnApplicationsRateComesFromItsLog(t *testing.T) {
	if rate, err := melt(6, 100).parseRate([]byte(lammpsLog)); rate != 200 || err != nil {
		t.Errorf("LAMMPS: got %v, %v", rate, err)
	}
	if rate, err := water(100).parseRate([]byte(gromacsLog)); rate != 50 || err != nil {
		t.Errorf("GROMACS: got %v, %v", rate, err)
	}
	for good, bad := range map[string]string{"2 procs": "1 procs", "0.5": "0", "Loop": ""} {
		if _, err := melt(6, 100).parseRate([]byte(strings.Replace(lammpsLog, good, bad, 1))); err == nil {
			t.Errorf("%q in place of %q was accepted", bad, good)
		}
	}
}

func TestApplicationsMustEndInOneState(t *testing.T) {
	rounds := [][]applicationRun{{{}, {}}, {{}, {}}, {{}, {}}}
	if err := sameResults(rounds); err != nil {
		t.Error(err)
	}
	rounds[2][1].state[0]++
	if err := sameResults(rounds); err == nil || !strings.Contains(err.Error(), overUCX) {
		t.Errorf("got %v, want an error that names %s", err, overUCX)
	}
}

func FuzzParseRate(f *testing.F) {
	f.Add([]byte(lammpsLog))
	f.Add([]byte(gromacsLog))
	f.Fuzz(func(t *testing.T, log []byte) {
		for _, a := range applications {
			if rate, err := a.parseRate(log); err == nil && !(rate > 0) {
				t.Errorf("accepted %v", rate)
			}
		}
	})
}
