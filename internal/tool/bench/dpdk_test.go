//go:build dpdk

package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const workerArgument = "worker"

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != workerArgument {
		m.Run()
	} else if err := Work(context.Background(), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestDPDK(t *testing.T) {
	labtest.NeedRoot(t)
	cfg := Config{Sizes: Sizes{8, 1 << 20}, Rounds: 1, Duration: 10 * time.Millisecond, Progress: io.Discard}
	r, err := DPDK(t.Context(), cfg, []string{os.Args[0], workerArgument})
	if err != nil {
		t.Fatal(err)
	}
	if r.Attach == "" || r.Ratios.P50 != r.Driver.P50/r.Own.P50 || r.Ratios.Throughput != r.Driver.MessageRate/r.Own.MessageRate || len(r.Memif) != 4 {
		t.Errorf("the report is %+v", r)
	}
	for _, row := range r.Memif {
		if row.P50 <= 0 || row.Bandwidth <= 0 {
			t.Errorf("a row is %+v", row)
		}
	}
	if table := r.String(); !strings.Contains(table, "by DPDK") || !strings.Contains(table, "by AF_XDP") {
		t.Errorf("the table is:\n%s", table)
	}
}

func TestDPDKRefusesAnUnfairHeat(t *testing.T) {
	xdp, shared := Traffic{XDP: 100}, Traffic{DPDK: 5, Shared: 100}
	for complaint, c := range map[string]struct {
		contender Contender
		heat      result
	}{
		"by shared memory": {MemifSealed, result{Traffic: Ends{Traffic{DPDK: 100}, shared}}},
		"by AF_XDP":        {DriverXDP, result{Traffic: Ends{xdp, xdp}, Attach: xnic.AttachNative}},
		"in generic mode":  {OwnXDP, result{Traffic: Ends{xdp, xdp}, Attach: xnic.AttachGeneric}},
	} {
		r := DPDKReport{Attach: xnic.AttachNative}
		if err := r.note(c.contender, c.heat); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("want %q, got %v", complaint, err)
		}
	}
}
