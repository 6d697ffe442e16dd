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

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != WorkerCommand {
		m.Run()
	} else if err := Work(context.Background(), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestDPDK(t *testing.T) {
	labtest.NeedRoot(t)
	cfg := Config{Sizes: Sizes{8, 1 << 20}, Rounds: 1, Duration: 10 * time.Millisecond, Progress: io.Discard}
	report, err := Run(t.Context(), cfg, DPDK)
	if err != nil {
		t.Fatal(err)
	}
	r := report.(DPDKReport)
	ratiosMatch := r.Ratios.P50 == r.Driver.P50/r.Own.P50 && r.Ratios.Throughput == r.Driver.MessageRate/r.Own.MessageRate
	if r.Attach == "" || !ratiosMatch || len(r.Memif) != 4 {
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

func TestDPDKRefusesAnUnfairRun(t *testing.T) {
	xdp := Ends{Client: Traffic{XDP: 100}, Server: Traffic{XDP: 100}}
	shared := Ends{Client: Traffic{DPDK: 100}, Server: Traffic{DPDK: 5, Shared: 100}}
	for want, err := range map[string]error{
		"by shared memory": checkDPDKRun(MemifSealed, result[[]Figures]{Traffic: shared}, xnic.AttachNative),
		"by AF_XDP":        checkDPDKRun(DriverXDP, result[[]Figures]{Traffic: xdp, Attach: xnic.AttachNative}, xnic.AttachNative),
		"in generic mode":  checkDPDKRun(OwnXDP, result[[]Figures]{Traffic: xdp, Attach: xnic.AttachGeneric}, xnic.AttachNative),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
