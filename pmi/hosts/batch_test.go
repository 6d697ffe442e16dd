package hosts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "nodes")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func fromVariables(env map[string]string) ([]Host, error) {
	return FromAllocation(func(name string) string { return env[name] })
}

const gridEngineSample = "a 1 all.q@a UNDEFINED\r\nb.site 2 all.q@b.site 0,0:0,1\r\n\r\na\t2\tlong.q@a\t<NULL>"

func TestEachBatchSystem(t *testing.T) {
	want := []Host{{Name: "a", Slots: 3}, {Name: "b.site", Slots: 2}}
	lineForEachSlot := saved(t, "a\na\nb.site\nb.site\na\n")
	for variable, value := range map[string]string{
		"SLURM_NODELIST":  "a*3,b.site*2",
		"LOADL_HOSTFILE":  lineForEachSlot,
		"LSB_MCPU_HOSTS":  "a 1 b.site 2 a 2 ",
		"PE_HOSTFILE":     saved(t, gridEngineSample),
		"PBS_NODEFILE":    lineForEachSlot,
		"COBALT_NODEFILE": lineForEachSlot,
	} {
		got, err := fromVariables(map[string]string{variable: value})
		wantHosts(t, variable, got, err, want)
	}
	got, err := fromVariables(nil)
	wantHosts(t, "no allocation", got, err, nil)

	// Slurm's wrappers for PBS scripts set both.
	got, err = fromVariables(map[string]string{"SLURM_JOB_NODELIST": "s", "PBS_NODEFILE": lineForEachSlot})
	wantHosts(t, "two systems", got, err, []Host{{Name: "s"}})
}

func TestABrokenAllocationIsNamed(t *testing.T) {
	for _, c := range []struct{ variable, value, want string }{
		{"PBS_NODEFILE", "/no/such", "PBS_NODEFILE: open /no/such"},
		{"PBS_NODEFILE", saved(t, "\n"), "no hosts"},
		{"LSB_MCPU_HOSTS", "a 2 b", `LSB_MCPU_HOSTS: host "b": no slot count`},
		{"LSB_MCPU_HOSTS", "a b", `the slot count is "b"`},
		{"LSB_MCPU_HOSTS", "-oProxyCommand 1", "starts with '-'"},
		{"LSB_MCPU_HOSTS", " ", "no hosts"},
		{"PE_HOSTFILE", saved(t, "a 1 q\nb\n"), `nodes:2: host "b": no slot count`},
	} {
		_, err := fromVariables(map[string]string{c.variable: c.value})
		wantError(t, c.value, err, c.want)
	}
}

func FuzzLSF(f *testing.F) {
	f.Add("a 1 b 2 a 2")
	f.Fuzz(func(t *testing.T, text string) {
		if hosts, err := parseLSF(text); err == nil {
			checkUsable(t, hosts)
		}
	})
}

func FuzzGridEngine(f *testing.F) {
	f.Add(gridEngineSample)
	f.Fuzz(func(t *testing.T, text string) {
		if hosts, err := parseLines("f", strings.NewReader(text), (*hostSet).addGridEngineLine); err == nil {
			checkUsable(t, hosts)
		}
	})
}
