package launch_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// mpiexec prepares a command line in which "show" is a program that prints its rank, its
// host, $A, the last part of its directory and its arguments. The file "nodes" has a, a and b.
func mpiexec(t *testing.T, line string, env ...string) *run {
	r := prepare(t, strings.Fields(line)...)
	script := "#!/bin/sh\necho $PMI_RANK $XNIC_HOST $A ${PWD##*/} \"$@\"\n"
	check(t, os.WriteFile(filepath.Join(r.Dir, "show"), []byte(script), 0o755))
	check(t, os.WriteFile(filepath.Join(r.Dir, "nodes"), []byte("a\na\nb\n"), 0o644))
	check(t, os.Mkdir(filepath.Join(r.Dir, "sub"), 0o755))
	r.Env = append([]string{"PATH=" + r.Dir + ":" + os.Getenv("PATH"), "HOME=/here"}, env...)
	return r
}

func TestCommandLinesOfMpiexec(t *testing.T) {
	for line, want := range map[string]string{
		"-np 2 -host a show -np 3":                       "0 a work -np 3|1 a work -np 3",
		"-f nodes show":                                  "0 a work|1 a work|2 b work",
		"-machinefile nodes -ppn 1 show":                 "0 a work|1 b work",
		"-hosts a,b -ppn 2 -n 5 show":                    "0 a work|1 a work|2 b work|3 b work|4 a work",
		"--hosts a --hosts b -l show":                    "[0] 0 a work|[1] 1 b work",
		"-H a:2,b:2 --map-by node -c 3 show":             "0 a work|1 b work|2 a work",
		"-H a,b --map-by ppr:1:node --bind-to none show": "0 a work|1 b work",
		"-hosts a -x HOME printenv HOME":                 "/here",
		"-hosts a -x HO* printenv HOME":                  "/here",
		"-hosts a -iface eth7 printenv XNIC_IFACE":       "eth7",
		"-hosts a -- show : x":                           "0 a work : x",

		"-f nodes -n 1 show x : -n 2 show y":                "0 a work x|1 a work y|2 b work y",
		"-hosts a,b show x : show y":                        "0 a work x|1 b work x|2 a work y|3 b work y",
		"-hosts a,b,c -n 2 show x : show y":                 "0 a work x|1 b work x|2 c work y|3 a work y|4 b work y",
		"-host b show : -host a,b -np 3 show":               "0 b work|1 a work|2 a work|3 b work",
		"-hosts a -env A 1 -wdir sub show : show":           "0 a 1 sub|1 a work",
		"-hosts a -env A=1 -genv A 2 --dir sub show : show": "0 a 1 sub|1 a 2 sub",
		"-hosts a -x A=1 show : show : -x A=2 -wd sub show": "0 a 1 work|1 a 1 work|2 a 2 sub",
	} {
		t.Run(line, func(t *testing.T) { mpiexec(t, line).expect(0).expectLines(strings.Split(want, "|")...) })
	}
}

func TestProgramsFormOneJob(t *testing.T) {
	steps := []string{self, "rank", "appnum", "1", "finalize"}
	args := append(append([]string{"--hosts=a,b", "-n", "1"}, steps...), ":", "-n", "2")
	prepare(t, append(args, steps...)...).expect(0).expectLines("0 0", "1 1", "2 1")
}

func TestSettingsOfMpiexecInTheEnvironment(t *testing.T) {
	mpiexec(t, "show", "PBS_NODEFILE=nodes").expect(0).expectLines("0 a work", "1 a work", "2 b work")
	mpiexec(t, "-hosts c show", "PBS_NODEFILE=absent").expect(0).expectLines("0 c work")
	mpiexec(t, "-n 1 show", "HYDRA_HOST_FILE=nodes", "LSB_MCPU_HOSTS=c 1").expect(0).expectLines("0 a work")
	mpiexec(t, "show", "HYDRA_HOST_FILE=absent").expect(1, "HYDRA_HOST_FILE: open absent")
	mpiexec(t, "show", "MPIEXEC_TIMEOUT=1m").expect(1, "MPIEXEC_TIMEOUT")
	t.Parallel()
	mpiexec(t, "sleep 100", "MPIEXEC_TIMEOUT=1").expect(124, "time limit of 1s, which MPIEXEC_TIMEOUT sets")
}

func TestNothingTypedIsDroppedSilently(t *testing.T) {
	for line, want := range map[string]string{
		"-f nodes -hosts a show":   "both a list of hosts and a hostfile",
		"show : -host a show":      `"show" has no hosts`,
		"--lab 2 -f nodes show":    "--lab makes its own hosts",
		"show : -wdir absent show": "cannot enter the directory",
	} {
		if r := mpiexec(t, line).expect(1, want); r.stdout.String() != "" {
			t.Errorf("%s: printed %q", line, &r.stdout)
		}
	}
	mpiexec(t, "show : no-such-program").expect(127, "put -- before the program")
	mpiexec(t, "--hosts a -n 3 --dir absent -n 1 --dir sub show").expect(0, `"1" replaces "3"`).expectLines("0 a sub")
	mpiexec(t, "-x UNSET show").expect(0, `-x "UNSET" passes nothing`)
	mpiexec(t, "-genv PMI_RANK 7 show").expect(0, "your value of PMI_RANK is not used")
	mpiexec(t, "-- show : -n 2 show").expect(0, "a colon is an argument")
}
