package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
)

// enterMPICH adds the C program in mpi/sweep.c, over libfabric's tcp provider or over UCX.
func (c *comparison) enterMPICH(ctx context.Context, contender Contender) (err error) {
	if _, err := exec.LookPath(c.Compiler); err != nil {
		c.report.Absent[contender] = c.Compiler + " is missing; name with --mpicc an MPICH that has libfabric and UCX"
		return nil
	} else if c.cpus[0] == c.cpus[1] {
		c.report.Absent[contender] = needsOwnCPU
		return nil
	}
	if c.mpi == nil {
		if c.mpi, err = buildMPI(ctx, c.Compiler, "sweep"); err != nil {
			return err
		}
	}
	env := append(mpichOverTCP(c.client.iface), "MPIR_CVAR_CH4_NETMOD=ucx", "UCX_TCP_TX_SEG_SIZE=64k", "UCX_TCP_RX_SEG_SIZE=256k")
	if contender == Libfabric {
		env = []string{"MPIR_CVAR_NOLOCAL=1", "MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=" + c.client.iface}
	}
	c.heats = append(c.heats, sweepHeat{Contender: contender, run: func(ctx context.Context) ([]Figures, error) { return c.sweepMPICH(ctx, env) }})
	c.report.Versions[contender], err = versionBeside(ctx, c.Compiler, "mpichversion")
	return err
}

func (c *comparison) sweepMPICH(ctx context.Context, env []string) ([]Figures, error) {
	argv := []string{c.mpi.path, fmt.Sprint(c.Duration.Seconds())}
	for _, size := range c.Sizes {
		argv = append(argv, strconv.Itoa(size), strconv.Itoa(order{Size: uint32(size)}.span()/size))
	}
	before, beforeErr := c.bytesCarried()
	printed, err := c.run(ctx, env, argv...)
	after, afterErr := c.bytesCarried()
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return nil, err
	}
	var figures []Figures
	text, lines, due := printed.String(), json.NewDecoder(printed), uint64(0)
	for range c.Sizes {
		var line struct {
			Figures
			Bytes uint64 `json:"bytes"`
		}
		if err := lines.Decode(&line); err != nil {
			return nil, fmt.Errorf("the job printed %q: %w", text, err)
		}
		figures, due = append(figures, line.Figures), due+line.Bytes
	}
	if after-before < due {
		return nil, fmt.Errorf("the link carried %d bytes, too few for the %d of the messages", after-before, due)
	}
	return figures, nil
}
