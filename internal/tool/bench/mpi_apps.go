package bench

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// An MPIApplication holds the rate of a real program under Open MPI, whose results were the same over each transport.
type MPIApplication struct {
	Name     string     `json:"name"`
	StepRate Comparison `json:"steps_per_second"`
	WhyNot   string     `json:"why_not,omitempty"`
}

// An application is a molecular dynamics program with one of its inputs. It writes the files named below.
type application struct {
	name          string
	debianPackage string
	steps         int
	prepare       [][]string // commands that make its input
	argv          []string
	seconds       *regexp.Regexp // finds the time of its steps in its log
}

const (
	applicationLog = "run.log"
	// finalState holds every atom's position, so that a wrong byte in any message would change it.
	finalState = "final.gro"
)

var (
	lammpsSeconds  = regexp.MustCompile(`(?m)^Loop time of (\S+) on 2 procs`)
	gromacsSeconds = regexp.MustCompile(`(?m)^ +Time: +\S+ +(\S+)`)
)

var applications = []application{melt(6, 3000), melt(20, 100), water(300)}

// melt is LAMMPS on a cube of so many lattice cells a side.
func melt(cells, steps int) application {
	return application{
		name:          fmt.Sprintf("LAMMPS, %d atoms", 4*cells*cells*cells),
		debianPackage: "lammps",
		steps:         steps,
		argv: []string{
			"lmp", "-in", "melt.lammps", "-log", applicationLog, "-screen", "none",
			"-var", "cells", strconv.Itoa(cells), "-var", "steps", strconv.Itoa(steps), "-var", "final", finalState,
		},
		seconds: lammpsSeconds,
	}
}

// water is GROMACS on a box of water, with long-range electrostatics and so an all-to-all in each step.
func water(steps int) application {
	return application{
		name:          "GROMACS, water",
		debianPackage: "gromacs",
		steps:         steps,
		prepare: [][]string{
			// The side is twice that of the sample, so that no molecules overlap at the edges.
			{"gmx", "solvate", "-cs", "spc216.gro", "-box", "3.72412", "-o", "water.gro", "-p", "water.top"},
			{"gmx", "grompp", "-f", "water.mdp", "-c", "water.gro", "-p", "water.top", "-o", "water.tpr"},
		},
		// With -reprod, no choice depends on a timing.
		argv: []string{
			"gmx_mpi", "mdrun", "-s", "water.tpr", "-nsteps", strconv.Itoa(steps), "-reprod", "-pin", "off",
			"-nobackup", "-g", applicationLog, "-c", finalState,
		},
		seconds: gromacsSeconds,
	}
}

// An applicationRun is the outcome of one run.
type applicationRun struct {
	stepRate float64
	state    [sha256.Size]byte
}

func (s *mpiStudy) timeApplications() error {
	s.Rounds = s.ApplicationRounds
	for _, a := range applications {
		row := MPIApplication{Name: a.name, WhyNot: whyNotUnderOpenMPI(s.Rounds, a.argv[0], a.debianPackage)}
		if row.WhyNot == "" {
			var err error
			row.StepRate, err = s.timeApplication(a)
			if err != nil {
				return fmt.Errorf("%s: %w", a.name, err)
			}
		}
		s.report.Applications = append(s.report.Applications, row)
	}
	return nil
}

func (s *mpiStudy) timeApplication(a application) (Comparison, error) {
	fmt.Fprintln(s.Progress, a.name)
	for _, argv := range a.prepare {
		cmd := exec.CommandContext(s.ctx, argv[0], argv[1:]...)
		cmd.Dir = s.inputs()
		if output, err := cmd.CombinedOutput(); err != nil {
			return Comparison{}, fmt.Errorf("make the input: %w\n%s", err, output)
		}
	}
	rounds, err := alternate(s.Harness, mpiTransports, func(transport string) (applicationRun, error) {
		if err := s.runUnderOpenMPI(transport, a.argv...); err != nil {
			return applicationRun{}, err
		}
		return a.collect(s.inputs())
	})
	if err != nil {
		return Comparison{}, err
	}
	return compare(rounds, slices.Max, func(r applicationRun) float64 { return r.stepRate }), sameResults(rounds)
}

// collect reads a run's files, and removes them so that they cannot pass for those of the next.
func (a application) collect(dir string) (applicationRun, error) {
	var files [2][]byte
	for i, name := range []string{applicationLog, finalState} {
		path := filepath.Join(dir, name)
		text, err := os.ReadFile(path)
		if err != nil {
			return applicationRun{}, err
		}
		if err := os.Remove(path); err != nil {
			return applicationRun{}, err
		}
		files[i] = text
	}
	rate, err := a.parseRate(files[0])
	return applicationRun{stepRate: rate, state: sha256.Sum256(files[1])}, err
}

func (a application) parseRate(log []byte) (stepsPerSecond float64, err error) {
	match := a.seconds.FindSubmatch(log)
	if match == nil {
		return 0, fmt.Errorf("its log gives no time:\n%s", log)
	}
	seconds, err := strconv.ParseFloat(string(match[1]), 64)
	rate := float64(a.steps) / seconds
	if err != nil || !(seconds > 0 && rate > 0) {
		return 0, fmt.Errorf("its log gives the time as %q", match[1])
	}
	return rate, nil
}

// sameResults checks that every run, over each transport, has ended in the same state.
func sameResults(rounds [][]applicationRun) error {
	for i, runs := range rounds {
		for _, run := range runs {
			if run.state != rounds[0][0].state {
				return fmt.Errorf("a run over %s ended with other positions than the first over %s", mpiTransports[i], mpiTransports[0])
			}
		}
	}
	return nil
}
