package rendezvous

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// locate takes an environment with spaces between its variables. The last of a name counts.
func locate(variables string) (Place, error) {
	values := map[string]string{}
	for variable := range strings.SplitSeq(variables, " ") {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	return Locate(func(name string) string { return values[name] })
}

const (
	batchScript = "SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n[01-09] SLURM_PROCID=0 SLURM_NTASKS=9"
	step        = batchScript + " SLURM_STEP_ID=2 SLURM_STEP_NODELIST=n[03-04],m1 SLURM_STEP_NUM_TASKS=6 SLURM_PROCID=5"
	mpirun      = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=99"
)

func TestLocate(t *testing.T) {
	for _, c := range []struct{ variables, want string }{
		{"", `0 of 1 in "" at `},
		{batchScript, `0 of 1 in "" at `},
		{"JOB_COMPLETION_INDEX=3", `0 of 1 in "" at `},
		{step + " XNIC_SIZE=1", `0 of 1 in "" at `},
		{step, `5 of 6 in "Slurm step 7.2" at n03`},
		{step + " XNIC_RENDEZVOUS=a:1 XNIC_JOB_ID=mine", `5 of 6 in "mine" at a`},
		{step + " XNIC_RENDEZVOUS=a:1 XNIC_SIZE=12 XNIC_RANK=11", `11 of 12 in "" at a`},
		{step + " " + mpirun, `1 of 4 in "mpirun job 99" at n01`},
		{mpirun + " OMPI_COMM_WORLD_LOCAL_SIZE=4", `1 of 4 in "mpirun job 99" at 127.0.0.1`},
		{"JOB_COMPLETION_INDEX=3 XNIC_SIZE=4 XNIC_RENDEZVOUS=job-0.job:7400", `3 of 4 in "" at job-0.job`},
		{"JOB_COMPLETION_INDEX=3 XNIC_RANK=010\r XNIC_SIZE=12\n XNIC_RENDEZVOUS=[fd00::1]:7400\r\n", `10 of 12 in "" at fd00::1`},
	} {
		p, err := locate(c.variables)
		if got := fmt.Sprintf("%d of %d in %q at %s", p.Rank, p.Size, p.Job, p.Host); err != nil || got != c.want {
			t.Errorf("%q gives %s and %v, want %s", c.variables, got, err, c.want)
		}
	}
}

func TestLocateNamesWhatIsWrong(t *testing.T) {
	const two = "XNIC_RANK=1 XNIC_SIZE=2 "
	for _, c := range []struct{ variables, want string }{
		{"XNIC_RANK=1", "set XNIC_SIZE"},
		{"JOB_COMPLETION_INDEX=1 XNIC_RENDEZVOUS=a:1", "set XNIC_SIZE"},
		{"XNIC_SIZE=2", "set XNIC_RANK"},
		{"XNIC_SIZE=0", `XNIC_SIZE is "0"`},
		{"XNIC_RANK=1 XNIC_SIZE=1", `XNIC_RANK is "1"`},
		{"JOB_COMPLETION_INDEX=2 XNIC_SIZE=2", `JOB_COMPLETION_INDEX is "2" and must be a number from 0 to 1, since XNIC_SIZE is 2`},
		{two, "set XNIC_RENDEZVOUS"},
		{mpirun, "set XNIC_RENDEZVOUS"},
		{two + "XNIC_RENDEZVOUS=n1", `XNIC_RENDEZVOUS is "n1"`},
		{two + "XNIC_RENDEZVOUS=n1:0", `XNIC_RENDEZVOUS is "n1:0"`},
		{two + "XNIC_RENDEZVOUS=0.0.0.0:1", `XNIC_RENDEZVOUS is "0.0.0.0:1"`},
		{step + " SLURM_STEP_NODELIST=n[1", "SLURM_STEP_NODELIST"},
	} {
		if _, err := locate(c.variables); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gives %v, want %s", c.variables, err, c.want)
		}
	}
}

func TestEachStepHasPortsOfItsOwn(t *testing.T) {
	first, _ := locate(step)
	otherRank, _ := locate(step + " SLURM_PROCID=0")
	next, _ := locate(step + " SLURM_STEP_ID=3")
	if len(first.Ports) < 2 || !slices.Equal(first.Ports, otherRank.Ports) || slices.Equal(first.Ports, next.Ports) {
		t.Errorf("the ports are %v, %v, and for the next step %v", first.Ports, otherRank.Ports, next.Ports)
	}
}

func FuzzLocate(f *testing.F) {
	f.Add(step)
	f.Add(mpirun + " XNIC_RANK=0 XNIC_SIZE=2 XNIC_RENDEZVOUS=[::1]:9")
	f.Fuzz(func(t *testing.T, variables string) {
		p, err := locate(variables)
		if err == nil && (p.Rank < 0 || p.Rank >= p.Size || p.Size > 1 && (p.Host == "" || len(p.Ports) == 0)) {
			t.Errorf("%q gives %+v", variables, p)
		}
	})
}
