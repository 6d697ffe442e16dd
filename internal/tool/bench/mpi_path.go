package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xnic-net/xnic"
)

// job runs an MPI job over a transport. It returns what that printed, and how many bytes crossed the link.
func (c *mpiContest) job(ctx context.Context, t mpiTransport, env, argv []string) (printed string, carried uint64, err error) {
	before, beforeErr := c.cluster.bytesCarried()
	stdout, stderr, err := capture(ctx, slices.Concat([]string{"IPATH_NO_BACKTRACE=1"}, t.env, env), argv)
	after, afterErr := c.cluster.bytesCarried()
	if err = errors.Join(beforeErr, err, afterErr); err == nil && t.name == string(Xnic) {
		err = c.takeReports(stderr.String())
	}
	if err != nil && t.name == string(Xnic) {
		err = fmt.Errorf("%w\nthe MPI needs libfabric, and the provider from \"make ofi\" beside this command or in FI_PROVIDER_PATH", err)
	}
	if err != nil {
		return "", 0, err
	}
	c.report.LinkBytes[t.name] += after - before
	return stdout.String(), after - before, nil
}

// takeReports reads what FI_XNIC_REPORT has had the two ranks print, and checks the way that their data took.
func (c *mpiContest) takeReports(stderr string) error {
	const opening = `{"xnic":`
	texts := strings.Split(stderr, opening)[1:]
	if len(texts) != 2 {
		return fmt.Errorf("%d of the two ranks used xnic\n%s", len(texts), stderr)
	}
	for _, text := range texts {
		var r struct {
			Info  xnic.Info  `json:"xnic"`
			Stats xnic.Stats `json:"stats"`
		}
		if err := json.NewDecoder(strings.NewReader(opening + text)).Decode(&r); err != nil {
			return fmt.Errorf("read a rank's report: %w", err)
		}
		t := trafficIn(r.Stats)
		singles := t // long messages are meant to go through the kernel
		singles.Kernel -= min(t.Kernel, r.Stats.Link.InTrains+r.Stats.Link.FromTrains)
		if r.Info.Device == xnic.DeviceXDP && !singles.mostly(t.XDP) || t.mostly(t.Shared) {
			return fmt.Errorf("a rank's packets did not take its device, %s: %s", r.Info.Device, t)
		}
		c.report.Endpoint = r.Info.String()
		c.report.Traffic.add(t)
	}
	return nil
}
