package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestBenchSizesIsSavedAndDrawn(t *testing.T) {
	labtest.NeedRoot(t)
	dir := t.TempDir()
	saved := filepath.Join(dir, "sizes.json")
	cmd := command(t, "bench", "sizes", "--sizes=1K,8", "--rounds=1", "--duration=2ms", "--save", saved) // without PATH, so without UCX
	text := output(t, cmd, (*exec.Cmd).Run)
	encoded, err := os.ReadFile(saved)
	check(t, err)
	var r bench.SizesReport
	check(t, json.Unmarshal(encoded, &r))
	// The round trips go by AF_XDP, and the streams mostly in the kernel's GSO batches.
	onXDP := r.Traffic.Client.XDP > r.Traffic.Client.Kernel/10
	if len(r.Curves) != 5 || len(r.Absent) != 3 || len(r.Goals) != 2 || !onXDP || text != r.String() {
		t.Errorf("it printed\n%s\nand saved\n%s", text, encoded)
	}
	if table := output(t, command(t, "bench", "draw", saved, dir), (*exec.Cmd).Run); !strings.Contains(table, "| 1 KiB stream, MB/s |") {
		t.Errorf("the table is\n%s", table)
	}
	for _, name := range []string{"latency.svg", "bandwidth.svg"} {
		if picture, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !strings.Contains(string(picture), string(bench.Trusted)) {
			t.Errorf("%s lacks a curve: %v", name, err)
		}
	}
}

func TestBenchSizesNamesBadInput(t *testing.T) {
	other := filepath.Join(t.TempDir(), "other.json")
	check(t, os.WriteFile(other, []byte(`{"sizes": [8, 16], "curves": [{"contender": "kernel TCP", "figures": []}]}`), 0o600))
	for want, args := range map[string][]string{
		"among sealed": {"sizes", "--contenders=verbs"}, "not a report": {"draw", other, t.TempDir()}, "from 1 to": {"scale", "--peers=0"},
	} {
		if said, err := command(t, append([]string{"bench"}, args...)...).CombinedOutput(); err == nil ||
			!strings.Contains(string(said), want) {
			t.Errorf("%s gives %v: %s", args, err, said)
		}
	}
}

// The study fails unless its peers and receives are still there at the end.
func TestBenchScale(t *testing.T) {
	labtest.NeedRoot(t)
	var r bench.ScaleReport
	cmd := command(t, "bench", "scale", "--peers=20", "--receives=1000", "--heap=1", "--rounds=1", "--duration=20ms", "--json")
	check(t, json.Unmarshal([]byte(output(t, cmd, (*exec.Cmd).Run)), &r))
	if r.Peers.BytesPerPeer <= 0 || r.Receives.Slowdown <= 0 || r.Traffic.Client.XDP <= r.Traffic.Client.Kernel || len(r.Collector) < 2 {
		t.Errorf("the report is\n%v", r)
	}
	for _, row := range r.Collector {
		if row.Collections == 0 || row.Longest < row.RoundTrips.P50 {
			t.Errorf("a row is %+v", row)
		}
	}
}

func TestBenchProtocol(t *testing.T) {
	var r bench.ProtocolReport
	cmd := command(t, "bench", "protocol", "--sizes=5000", "--rounds=1", "--duration=1ms", "--json")
	check(t, json.Unmarshal([]byte(output(t, cmd, (*exec.Cmd).Run)), &r))
	if len(r.Rows) != 4 || !strings.Contains(r.String(), "receiver") {
		t.Fatalf("the report is\n%v", r)
	}
	for _, row := range r.Rows {
		// The frames carried the payload, and were of the MTU's size.
		if row.Send <= 0 || row.Receive <= 0 || row.PerFrame > float64(row.MTU) || row.PerFrame < float64(row.MTU)/2 {
			t.Errorf("a row is %+v", row)
		}
	}
}
