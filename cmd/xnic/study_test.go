package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/bench"
	"github.com/xnic-net/xnic/internal/lab/labtest"
)

// runStudy runs one round of a subcommand into report, whose table must mention heading.
func runStudy(t *testing.T, report fmt.Stringer, heading string, args ...string) {
	t.Helper()
	labtest.NeedRoot(t)
	cmd := command(t, append(append([]string{"bench"}, args...), "--rounds=1", "--json")...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"} // for nft
	check(t, json.Unmarshal([]byte(output(t, cmd, (*exec.Cmd).Run)), report))
	if table := report.String(); !strings.Contains(table, heading) || !strings.Contains(table, "by AF_XDP") {
		t.Errorf("the table is:\n%s", table)
	}
	if left := workers(); len(left) > 0 {
		t.Errorf("workers are left: %v", left)
	}
}

func TestBenchCap(t *testing.T) {
	var r bench.CapReport
	runStudy(t, &r, "demoted", "cap", "--caps=64M,1", "--duration=5ms")
	if len(r.Rows) != 4 {
		t.Fatalf("the rows are %+v", r.Rows)
	}
	for _, row := range r.Rows {
		for _, rate := range []bench.SendRate{row.Blocking, row.Windowed} {
			if rate.MessageRate <= 0 || rate.Demoted > 1 || (rate.Demoted == 1) != (row.Cap == 1) {
				t.Errorf("a row is %+v", row)
			}
		}
	}
}

func TestBenchIncast(t *testing.T) {
	var r bench.IncastReport
	runStudy(t, &r, "Jain", "incast", "--senders=3", "--rate=50", "--duration=500ms")
	// The port bounds the goodput, but for the messages begun during the warm-up.
	if r.LinkShare <= 0 || r.LinkShare > 1.5 || r.Incast.Fairness < 0.33 || r.Incast.Fairness > 1 || r.Traffic.Server.Sent == 0 {
		t.Errorf("the incast gave %+v", r)
	}
	if p := r.Passing; p.Idle.Samples == 0 || p.Busy.Samples == 0 || p.BulkRate == 0 {
		t.Errorf("passing gave %+v", p)
	}
}

func TestBenchLoss(t *testing.T) {
	var r bench.LossReport
	runStudy(t, &r, "5%", "loss", "--percent=5", "--duration=10ms")
	for _, row := range []bench.LossRow{r.Clean, r.Lossy} {
		if row.RoundTrips.P50 <= 0 || row.Bandwidth <= 0 || row.PingTraffic.Sent < uint64(2*row.RoundTrips.Samples) {
			t.Errorf("a row is %+v", row)
		}
	}
	if r.Lossy.StreamTraffic.Resent == 0 || r.Kept != r.Lossy.Bandwidth/r.Clean.Bandwidth {
		t.Errorf("kept %v with %+v", r.Kept, r.Lossy)
	}
}

func TestBenchOverlap(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("overlap needs two CPUs")
	}
	var r bench.OverlapReport
	runStudy(t, &r, "hidden", "overlap", "--duration=1ms")
	for _, row := range []bench.OverlapRow{r.Shared, r.OwnCore} {
		if row.Send <= 0 || row.Compute <= 0 || math.Abs(row.Send+row.Compute-row.Together-row.Hidden*row.Send) > 1e-6 {
			t.Errorf("a row is %+v", row)
		}
	}
}
