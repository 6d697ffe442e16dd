package main

import (
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

// runTrials runs a study briefly, and checks that each workload has all its figures.
func runTrials(t *testing.T, count int, args ...string) []bench.TrialWorkload {
	t.Helper()
	var r bench.TrialReport
	runStudy(t, &r, "ratio", append(args, "--duration=10ms")...)
	if len(r.Workloads) != count {
		t.Fatalf("the report is\n%v", r)
	}
	for _, w := range r.Workloads {
		if len(w.Figures) == 0 {
			t.Errorf("%s has no figures", w.Name)
		}
		for _, f := range w.Figures {
			if f.Xnic <= 0 || (f.Ratio > 0) != (w.Baseline != "") {
				t.Errorf("%s has the figure %+v", w.Name, f)
			}
		}
	}
	return r.Workloads
}

func wantShortMessagesOnXDP(t *testing.T, workloads ...bench.TrialWorkload) {
	t.Helper()
	for _, w := range workloads {
		for _, end := range []bench.Traffic{w.Traffic.Client, w.Traffic.Server} {
			if end.XDP <= end.Kernel {
				t.Errorf("%s did not take AF_XDP: %+v", w.Name, w.Traffic)
			}
		}
	}
}

func TestBenchCallers(t *testing.T) {
	workloads := runTrials(t, 7, "callers")
	wantShortMessagesOnXDP(t, workloads...)
	if socket := workloads[6]; len(socket.Figures) != 5 {
		t.Errorf("the other socket gave %+v", socket)
	}
}

func TestBenchSparseCallsAndBursts(t *testing.T) {
	wantShortMessagesOnXDP(t, runTrials(t, 5, "sharing", "--workloads=sparse,burst")...)
}

func TestBenchWaitingClients(t *testing.T) {
	// Each of the 900 clients has at least sent the server a datagram and had an answer.
	if server := runTrials(t, 1, "sharing", "--workloads=waiting")[0].Traffic.Server; server.XDP < 2*900 {
		t.Errorf("the server counted %+v", server)
	}
}

func TestBenchBusyHost(t *testing.T) {
	// Long messages take the kernel in GSO batches, and one window of them fills 2,000 datagrams.
	if server := runTrials(t, 1, "sharing", "--workloads=busy")[0].Traffic.Server; server.Kernel < 2000 {
		t.Errorf("the server counted %+v", server)
	}
}

func TestBenchAllreduce(t *testing.T) {
	workloads := runTrials(t, 2, "sharing", "--workloads=allreduce")
	if apart := workloads[0].Traffic.Client; apart.XDP <= apart.Kernel || apart.Shared > 0 {
		t.Errorf("on many hosts, rank 0 counted %+v", apart)
	}
	if together := workloads[1].Traffic.Client; together.Shared == 0 {
		t.Errorf("on one host, rank 0 counted %+v", together)
	}
}

func TestBenchCores(t *testing.T) {
	var r bench.CoresReport
	runStudy(t, &r, "CPU a call", "cores", "--endpoints=2", "--duration=10ms")
	if len(r.Workloads) != 2 {
		t.Fatalf("the report is\n%v", r)
	}
	for _, w := range r.Workloads {
		rows := w.Rows
		if len(rows) != 1 || rows[0].Endpoints != 2 || rows[0].CPUPerCall <= 0 || rows[0].Ratio != 1 || rows[0].CallRate <= 0 {
			t.Errorf("the report is\n%v", r)
		}
	}
	if server := r.Traffic.Server; server.XDP == 0 {
		t.Errorf("the server counted %+v", server)
	}
}
