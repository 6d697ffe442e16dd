package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const openMPILauncher = "mpirun.openmpi"

// hpccFigures are from the summary that hpcc writes.
type hpccFigures struct{ pingPong, ring, gups float64 }

func (c *mpiContest) timeHPCC(ctx context.Context) error {
	if c.HPCCRounds < 1 {
		c.report.WhyNoHPCC = "no round was asked for"
		return nil
	}
	hpcc, missing := exec.LookPath("hpcc")
	if _, err := exec.LookPath(openMPILauncher); errors.Join(missing, err) != nil {
		c.report.WhyNoHPCC = "it or " + openMPILauncher + " is not installed; Debian has them in hpcc and openmpi-bin"
		return nil //nolint:nilerr // the report says so
	}
	results, err := alternate(c, "hpcc", c.HPCCRounds, func(t mpiTransport) (hpccFigures, error) { return c.runHPCC(ctx, t, hpcc) })
	if err != nil {
		return err
	}
	c.report.HPCC = &HPCCReport{
		Rounds:       c.HPCCRounds,
		PingPong:     compare(results, slices.Min, func(f hpccFigures) float64 { return f.pingPong }),
		RandomRing:   compare(results, slices.Min, func(f hpccFigures) float64 { return f.ring }),
		RandomAccess: compare(results, slices.Max, func(f hpccFigures) float64 { return f.gups }),
	}
	return nil
}

func (c *mpiContest) runHPCC(ctx context.Context, t mpiTransport, hpcc string) (hpccFigures, error) {
	dir, results := filepath.Join(c.program.dir, "mpi"), filepath.Join(c.program.dir, "mpi/hpccoutf.txt")
	if err := os.RemoveAll(results); err != nil { // hpcc appends
		return hpccFigures{}, err
	}
	// mpirun listens on every address, so it too runs on a lab host.
	launch := []string{openMPILauncher, "--allow-run-as-root", "--host", c.cluster.hostList(), "--wdir", dir, "--bind-to", "none"}
	command := "exec"
	for _, word := range append(launch, c.cluster.pinned(hpcc)...) {
		command += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	argv := []string{c.cluster.shell, c.cluster.Hosts[0].Addr.String(), command}
	if _, _, err := c.job(ctx, t, c.openMPISettings(t), argv); err != nil {
		return hpccFigures{}, err
	}
	text, err := os.ReadFile(results)
	if err != nil {
		return hpccFigures{}, err
	}
	return parseHPCC(string(text))
}

// openMPISettings leave Open MPI no other transport to fall back to.
func (c *mpiContest) openMPISettings(t mpiTransport) (env []string) {
	settings := []string{"pml=cm", "mtl=ofi", "mtl_ofi_provider_include=" + t.name} // by default it shuns tcp
	if t.name == overUCX {                                                          // which Open MPI would by itself use only on InfiniBand
		settings = []string{"pml=ucx", "pml_ucx_tls=any", "pml_ucx_devices=any"}
	}
	for _, setting := range append(settings, "btl=self", "mpi_yield_when_idle=0", "plm_rsh_agent="+c.cluster.shell, "orte_tmpdir_base="+c.program.alias()) {
		env = append(env, "OMPI_MCA_"+setting)
	}
	return env
}

func parseHPCC(text string) (f hpccFigures, err error) {
	summary := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		summary[name] = value
	}
	if summary["Success"] != "1" || summary["CommWorldProcs"] != "2" || summary["MPIRandomAccess_Errors"] != "0" {
		return f, fmt.Errorf("hpcc has not verified its results on two ranks:\n%s", text)
	}
	for name, figure := range map[string]*float64{
		"AvgPingPongLatency_usec": &f.pingPong, "RandomlyOrderedRingLatency_usec": &f.ring, "MPIRandomAccess_GUPs": &f.gups,
	} {
		if *figure, err = strconv.ParseFloat(summary[name], 64); err != nil || !(*figure > 0) {
			return f, fmt.Errorf("hpcc gives %s as %q", name, summary[name])
		}
	}
	return f, nil
}
