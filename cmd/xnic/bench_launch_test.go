package main

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// The benchmark fails unless the token comes back having counted every rank.
func TestBenchLaunchPassesTokenRound256Ranks(t *testing.T) {
	labtest.NeedRoot(t)
	var r bench.LaunchReport
	cmd := command(t, "bench", "launch", "--login=5ms", "--rounds=1", "--json") // without PATH, so without Hydra
	check(t, json.Unmarshal([]byte(output(t, cmd, (*exec.Cmd).Run)), &r))
	if r.Hosts != 64 || r.RingRanks != 256 || r.PMI.Tree <= 0 || r.Join.Tree <= 0 || r.Ring <= 0 ||
		r.PMI.Flat < 64*r.Login.Seconds() || r.PMI.Hydra != 0 {
		t.Errorf("the report is %#v", r)
	}
	if table := r.String(); !strings.Contains(table, "--flat") {
		t.Errorf("the table is:\n%s", table)
	}
}
