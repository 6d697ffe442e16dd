package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// runStudy runs one round of a subcommand into report, whose table must mention heading.
func runStudy(t *testing.T, report fmt.Stringer, heading string, args ...string) {
	t.Helper()
	labtest.NeedRoot(t)
	cmd := command(t, append(append([]string{"bench"}, args...), "--rounds=1", "--json")...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"} // for nft and ucx_perftest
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
			// With no room no message gets credit. Each is demoted, or leaves unpaid and may find a receive posted.
			const roundingError = 1e-9
			plausible := rate.Demoted < 1
			if row.Cap == 1 {
				plausible = rate.Demoted > 0 && rate.Demoted <= 1 && rate.Demoted+rate.Unpaid >= 1-roundingError
			}
			if rate.MessageRate <= 0 || !plausible {
				t.Errorf("a row is %+v", row)
			}
		}
	}
}

// The study fails unless each feature has moved the right bytes, and loans have spared the copy.
func TestBenchFeatures(t *testing.T) {
	var r bench.FeaturesReport
	runStudy(t, &r, "CompareAndSwap", "features", "--sizes=2K", "--duration=1ms")
	if len(r.Rows) != 7 { // Five features run at 8 B, and two at 2 KiB.
		t.Fatalf("the rows are %+v", r.Rows)
	}
	for _, row := range r.Rows {
		if min(row.Call.P50, row.Call.MessageRate, row.Reference.P50, row.Reference.MessageRate) <= 0 {
			t.Errorf("a row is %+v", row)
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

// wantUCX checks that UCX was measured, or on one CPU that the report says why not.
func wantUCX(t *testing.T, p50, rate float64, whyNot string) {
	t.Helper()
	if ran := runtime.NumCPU() > 1; (p50 > 0) != ran || (rate > 0) != ran || (whyNot == "") != ran {
		t.Errorf("UCX took %v µs and sent %v a second; %s", p50, rate, whyNot)
	}
}

func TestBenchNode(t *testing.T) {
	var r bench.NodeReport
	runStudy(t, &r, "by the node manager", "node", "--ranks=2,4", "--sizes=8", "--duration=10ms")
	if len(r.Rows) != 5 {
		t.Fatalf("the rows are %+v", r.Rows)
	}
	for _, row := range r.Rows {
		onPath := row.Traffic.XDP > row.Traffic.Kernel && row.Traffic.Node == 0 && row.ManagerMemory == 0
		switch row.Contender {
		case bench.UCXTCP:
			wantUCX(t, row.P50, row.MessageRate, r.WhyNoUCX)
			continue
		case bench.Managed:
			// The stream fills long trunk frames, which go through the kernel in GSO batches. The round trips take AF_XDP.
			onPath = row.Traffic.Node > row.Traffic.Kernel && row.Traffic.XDP == 0 && row.ManagerMemory > 0 &&
				row.ManagerTraffic.XDP > row.ManagerTraffic.Kernel/20 && row.Connections == 1
		}
		if !onPath || row.P50 <= 0 || row.MessageRate <= 0 || row.FirstMessage <= 0 || row.Memory <= row.ManagerMemory {
			t.Errorf("a row is %+v", row)
		}
	}
}

func TestBenchSharedMemory(t *testing.T) {
	labtest.NeedRoot(t) // Not every host lets users make the namespace for UCX.
	run := func(env []string, as func(*exec.Cmd) error) (r bench.Report) {
		cmd := command(t, "bench", "shm", "--sizes=1M", "--rounds=1", "--duration=2ms", "--json")
		cmd.Env = env
		check(t, json.Unmarshal([]byte(output(t, cmd, as)), &r))
		if c := r.Traffic.Client; len(r.Rows) != 2 || r.Rows[0].Bandwidth <= 0 || c.Shared <= 10*c.Kernel {
			t.Fatalf("the report is %+v", r)
		}
		return r
	}
	r := run([]string{"PATH=/usr/bin:/bin"}, (*exec.Cmd).Run)
	wantUCX(t, r.Rows[1].Ratios.P50, r.Rows[1].Ratios.Throughput, r.WhyNoUCX)

	r = run([]string{"PATH=/nowhere"}, runUnprivileged)
	if r.Rows[1].Figures != (bench.Figures{}) || !strings.Contains(r.String(), "ucx-utils") {
		t.Errorf("without UCX the table is:\n%s", r)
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
