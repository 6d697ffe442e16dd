package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// The sizes take one frame, several, and more than a ring holds.
var sizes = []int{8, 5000, 3 << 20}

func quick(t *testing.T, args ...string) *exec.Cmd {
	return command(t, append([]string{"bench", "--sizes=8,5000,3M", "--rounds=1", "--duration=5ms"}, args...)...)
}

// report runs cmd, and checks that it measured every contender at every size.
func report(t *testing.T, cmd *exec.Cmd, run func(*exec.Cmd) error, contenders ...bench.Contender) (r bench.Report) {
	t.Helper()
	cmd.Args = append(cmd.Args, "--json")
	check(t, json.Unmarshal([]byte(output(t, cmd, run)), &r))
	if len(r.Rows) != len(sizes)*len(contenders) {
		t.Fatalf("the rows are %+v", r.Rows)
	}
	for i, row := range r.Rows {
		if row.Size != sizes[i/len(contenders)] || row.Contender != contenders[i%len(contenders)] ||
			row.P50 <= 0 || row.MessageRate <= 0 || (row.Ratios.P50 > 0) == (row.Contender == bench.Xnic) {
			t.Errorf("row %d is %+v", i, row)
		}
	}
	return r
}

// wantXDP checks that short messages took AF_XDP, of which the commands alone are more than
// 20, and that long ones took the kernel in GSO batches, of which one message fills 2,000 datagrams.
func wantXDP(t *testing.T, r bench.Report) {
	t.Helper()
	for _, end := range []bench.Traffic{r.Traffic.Client, r.Traffic.Server} {
		if end.XDP < 20 || end.Kernel < 2000 {
			t.Errorf("the data did not take both ways: %+v", r.Traffic)
		}
	}
}

func TestBenchInLab(t *testing.T) {
	labtest.NeedRoot(t)
	for _, attach := range []string{"generic", "native"} {
		profiles := t.TempDir()
		r := report(t, quick(t, "--attach", attach, "--cpuprofile", profiles), (*exec.Cmd).Run, bench.Xnic, bench.RawXDP, bench.TCP)
		wantXDP(t, r)
		if r.Setting != bench.InLab || !strings.Contains(r.Endpoint, attach) {
			t.Errorf("ran in %s with %s", r.Setting, r.Endpoint)
		}
		if files, _ := filepath.Glob(profiles + "/*.pprof"); len(files) != 6 {
			t.Errorf("the profiles are %v", files)
		}
	}
}

func TestBenchOnOneCPU(t *testing.T) {
	labtest.NeedRoot(t)
	cpu := report(t, quick(t, "--device=udp"), (*exec.Cmd).Run, bench.Xnic, bench.TCP).CPUs[0]
	cmd := quick(t)
	cmd.Path, cmd.Err = exec.LookPath("taskset")
	cmd.Args = append([]string{"taskset", "-c", fmt.Sprint(cpu)}, cmd.Args...)
	if r := report(t, cmd, (*exec.Cmd).Run, bench.Xnic, bench.RawXDP, bench.TCP); !slices.Equal(r.CPUs, []int{cpu, cpu}) {
		t.Errorf("ran on CPUs %v", r.CPUs)
	}
}

func runUnprivileged(cmd *exec.Cmd) error {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	return cmd.Run()
}

func TestBenchWithoutPrivileges(t *testing.T) {
	r := report(t, quick(t), runUnprivileged, bench.Xnic, bench.TCP)
	if c := r.Traffic.Client; r.Setting != bench.OnLoopback || c.XDP != 0 || c.Shared <= 10*c.Kernel {
		t.Errorf("ran in %s, and counted %+v", r.Setting, r.Traffic)
	}
	if table := output(t, quick(t), runUnprivileged); !strings.Contains(table, "through shared memory") ||
		!strings.Contains(table, "sudo") {
		t.Errorf("the table does not explain itself:\n%s", table)
	}
	r = report(t, quick(t, "--device=udp"), runUnprivileged, bench.Xnic, bench.TCP)
	if c := r.Traffic.Client; c.Shared != 0 || c.Kernel == 0 || strings.Contains(r.String(), "shared memory") {
		t.Errorf("over UDP the table is:\n%s", r)
	}
}

func TestServerOutlivesItsClients(t *testing.T) {
	hosts := labtest.New(t, lab.Config{}).Hosts
	addr := hosts[0].Addr.String() + ":7400"
	key := "XNIC_KEY_FILE=" + keyFile(t)
	server := command(t, "bench", "--listen", addr)
	doomed := quick(t, "--connect", addr, "--duration=1h")
	next := quick(t, "--connect", addr)
	server.Env = []string{key}
	doomed.Env = []string{key}
	next.Env = []string{key}

	await := background(t, server, hosts[0].Start)
	await("listening")
	background(t, doomed, hosts[1].Start)("round 1")
	check(t, doomed.Process.Kill())
	_ = doomed.Wait()
	wantXDP(t, report(t, next, hosts[1].Run, bench.Xnic))
	await("dropped")
	await("finished")
	check(t, server.Process.Signal(os.Interrupt))
	check(t, server.Wait())
}

// workers returns the folders in /proc of the live workers of this test's binary.
func workers() (found []string) {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		if line, _ := os.ReadFile(name); string(line) == binary+"\x00"+bench.WorkerCommand+"\x00" {
			found = append(found, filepath.Dir(name))
		}
	}
	return found
}

func awaitWorkers(t *testing.T, n int) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); len(workers()) != n; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the workers are %v, want %d", workers(), n)
		}
	}
}

func TestSignalsLeaveNoWorker(t *testing.T) {
	cmd := quick(t, "--duration=1h")
	await := background(t, cmd, (*exec.Cmd).Start)
	awaitWorkers(t, 2)
	check(t, cmd.Process.Signal(os.Interrupt))
	await("interrupted")
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != exitInterrupted || len(workers()) != 0 {
		t.Errorf("%v, leaving %v", cmd.ProcessState, workers())
	}

	cmd = quick(t, "--duration=1h")
	background(t, cmd, (*exec.Cmd).Start)
	awaitWorkers(t, 2)
	check(t, cmd.Process.Kill())
	awaitWorkers(t, 0)
}

func TestBenchAsAJob(t *testing.T) {
	labtest.NeedRoot(t)
	cmd := command(t, append([]string{"run", "-n", "2", "--lab", "2"}, quick(t).Args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	r := report(t, cmd, (*exec.Cmd).Run, bench.Xnic)
	wantXDP(t, r)
	if r.Setting != bench.BetweenRanks || !strings.HasPrefix(r.Server, "rank 1 at 10.77.0.2") {
		t.Errorf("ran in %s against %s", r.Setting, r.Server)
	}
}

func TestBenchAsAJobOnOneHost(t *testing.T) {
	cmd := command(t, append([]string{"run", "-n", "2"}, quick(t).Args...)...)
	r := report(t, cmd, runUnprivileged, bench.Xnic)
	if c := r.Traffic.Client; c.Shared <= 10*c.Kernel || !strings.Contains(r.String(), "through shared memory") {
		t.Errorf("the table is:\n%s", r)
	}
}
