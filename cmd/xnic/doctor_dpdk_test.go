package main

import (
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestDoctorNeedsNoDPDKToCheckAPort(t *testing.T) {
	cmd := command(t, "doctor", "ffff:ff:1f.7")
	if text, _ := cmd.Output(); cmd.ProcessState.ExitCode() != 3 || !strings.Contains(string(text), "huge pages") ||
		!strings.Contains(string(text), "no PCI device") {
		t.Errorf("the doctor ends with %v:\n%s", cmd.ProcessState, text)
	}
	if text, _ := command(t, "doctor", "lo").Output(); !strings.Contains(string(text), "Result") || strings.Contains(string(text), "DPDK") {
		t.Errorf("on a host that does not use DPDK, the doctor says:\n%s", text)
	}
}

func TestBenchSaysHowToGetDPDK(t *testing.T) {
	labtest.NeedRoot(t)
	if text, err := command(t, "bench", "dpdk").CombinedOutput(); err == nil || !strings.Contains(string(text), "make dpdk") {
		t.Errorf("it ends with %v:\n%s", err, text)
	}
}
