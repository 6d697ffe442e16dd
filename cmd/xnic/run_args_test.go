package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func parseRunLine(line string) (*runParser, error) {
	p := &runParser{flags: runCommand().Flags(), environ: []string{"A=1"}, words: strings.Fields(line)}
	return p, p.parse()
}

func TestSpellingsOfTheRankCount(t *testing.T) {
	for _, flag := range []string{"-n 10", "-n10", "-n=10", "-n 010", "-np 10", "--np=10", "-c 10", "--ranks 10", "-n 10 -np 10"} {
		p, err := parseRunLine(flag + " prog")
		if err != nil || p.programs[0].Ranks != 10 {
			t.Errorf("%s gives %d ranks: %v", flag, p.programs[0].Ranks, err)
		}
	}
}

func TestFlagsOfTheJob(t *testing.T) {
	for line, want := range map[string][2]string{
		"-N 010":                    {"ppn", "10"},
		"-timeout 90":               {"timeout", "1m30s"},
		"--timeout=2h":              {"timeout", "2h0m0s"},
		"--label=false":             {"label", "false"},
		"-oversubscribe -mpi":       {"mpi", "true"},
		"-launcher-exec rsh":        {"rsh", "rsh"},
		"-genv B -1 -genv C=2 -x A": {"env", "[B=-1,C=2,A=1]"},
	} {
		p, err := parseRunLine(line + " prog")
		if got := p.flags.Lookup(want[0]).Value.String(); err != nil || got != want[1] {
			t.Errorf("%s gives --%s=%s: %v", line, want[0], got, err)
		}
	}
}

func TestARepeatedFlagIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"-n 2 -np 4 a":                      `-np is given twice: "4" replaces "2"`,
		"-f x -hostfile y a":                `-hostfile is given twice: "y" replaces "x"`,
		"--map-by node --placement block a": `--placement is given twice: "block" replaces "cyclic"`,
		"-iface x -iface y a":               `-iface is given twice: "y" replaces "x"`,
		"-n 2 -n 2 a : -n 3 b":              "",
	} {
		p, err := parseRunLine(line)
		if err != nil || strings.Join(p.warnings, "|") != want {
			t.Errorf("%s: got %q and %v, want %q", line, p.warnings, err, want)
		}
	}
}

func TestBadCommandLinesOfRun(t *testing.T) {
	for line, want := range map[string]string{
		"-env -n 2 a":         `-env needs the name of a variable, not "-n"`,
		"-genv -n 2 a":        "name of a variable",
		"-x -l a":             "name of a variable",
		"-np 0x10 a":          "whole number",
		"-ppn 0 a":            "above zero",
		"-np":                 "-np needs a value",
		"-env A":              "-env A needs a value",
		"-env A ./prog":       "no program",
		"-rankmap 0,1 a":      "unknown flag -rankmap",
		"-oversubscribe=no a": "unknown flag",
		"--mca btl self a":    "Open MPI",
		"-genvnone a":         "env -i",
		"--map-by socket a":   "ppr:N:node",
		"a :":                 "no program",
		": a":                 "no program",
		"a : -ppn 2 b":        "put it before the first program",
		"cut -d : -s":         "put -- before the program",
	} {
		if _, err := parseRunLine(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestRunHasItsHelp(t *testing.T) {
	for _, flag := range []string{"-h", "-help", "--help"} {
		if out := output(t, command(t, "run", flag), (*exec.Cmd).Run); !strings.Contains(out, "--hostfile FILE") {
			t.Errorf("%s prints %q", flag, out)
		}
	}
}

func FuzzRunArguments(f *testing.F) {
	f.Add("-f h -genv A 1 --map-by ppr:2:node -n2 a x : -x A -wdir=d -- b : y")
	f.Fuzz(func(t *testing.T, line string) {
		p, err := parseRunLine(line)
		if err != nil {
			return
		}
		for _, program := range p.programs {
			if len(program.Args) == 0 || program.Ranks < 0 {
				t.Fatalf("accepted %+v", program)
			}
		}
		words := strings.Fields(line)
		last := p.programs[len(p.programs)-1].Args
		if !slices.Equal(last, words[len(words)-len(last):]) {
			t.Fatalf("the last program is %q", last)
		}
	})
}
