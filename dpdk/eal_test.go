//go:build dpdk

package dpdk

import (
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const (
	childVariable = "XNIC_TEST_CHILD"
	nullPort      = "--no-pci --no-huge --vdev net_null0"
	xdpPort       = "--no-pci --no-huge --vdev net_af_xdp0,iface=eth0"
)

// alone runs test in a new process on a lab's host, since EAL starts only once. That process
// must print nothing but its verdict, and leave no file in DPDK's folder.
func alone(t *testing.T, test func(), env ...string) {
	if os.Getenv(childVariable) != "" {
		test()
		return
	}
	var said strings.Builder
	folder := t.TempDir()
	cmd := exec.Command(os.Args[0], "-test.timeout=1m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(append(os.Environ(), childVariable+"=1", "RUNTIME_DIRECTORY="+folder), env...)
	cmd.Stdout = &said
	cmd.Stderr = &said
	if err := labtest.New(t, lab.Config{}).Hosts[0].Run(cmd); err != nil || said.String() != "PASS\n" {
		t.Errorf("the process ended with %v, and said:\n%s", err, &said)
	}
	check(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			t.Errorf("DPDK left %s", path)
		}
		return err
	}))
}

func mustOpen(t *testing.T, line string) *Port {
	t.Helper()
	p, err := Open(parse(t, line))
	check(t, err)
	return p
}

// Go's cache or the loader could otherwise give make test-dpdk-newer the host's release.
func TestTheReleaseIsThatOfPkgConfig(t *testing.T) {
	wanted, err := exec.Command("pkg-config", "--modversion", "libdpdk").Output()
	check(t, err)
	if compiled, loaded := releases(); !strings.HasPrefix(string(wanted), compiled) || !strings.Contains(loaded, compiled) {
		t.Errorf("compiled for %s and running %s, want %s", compiled, loaded, wanted)
	}
}

var threadFacts = regexp.MustCompile(`(?m)^(Name|SigBlk|SigIgn|SigCgt|Cpus_allowed_list):.*`)

func describeThread(t *testing.T, path string) string {
	status, err := os.ReadFile(path)
	check(t, err)
	return strings.Join(threadFacts.FindAllString(string(status), -1), "; ")
}

func TestStartLeavesThreadsAndSignalsAlone(t *testing.T) {
	alone(t, func() {
		runtime.LockOSThread()
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, unix.SIGBUS, unix.SIGINT, unix.SIGTERM)
		describe := func() string {
			return describeThread(t, "/proc/thread-self/status") + describeThread(t, "/proc/self/status")
		}
		before := describe()
		defer mustOpen(t, nullPort).Close()
		if after := describe(); after != before {
			t.Errorf("the threads went from\n%s to\n%s", before, after)
		}
		for _, s := range []unix.Signal{unix.SIGBUS, unix.SIGINT, unix.SIGTERM} {
			check(t, unix.Kill(os.Getpid(), s))
			if got := <-signals; got != s {
				t.Errorf("%v came as %v", s, got)
			}
		}
	})
}

// The other device stands for one on a bus that EAL has no allow list for.
func TestOnlyThePortIsProbed(t *testing.T) {
	alone(t, func() {
		args := parse(t, nullPort)
		args.options = []string{"--vdev", "net_null1"}
		p, err := Open(args)
		check(t, err)
		whileOpen := probed()
		check(t, p.Close())
		if whileOpen != 1 || probed() != 0 {
			t.Errorf("DPDK had %d ports, and has %d after Close", whileOpen, probed())
		}
	})
}

// sockets counts those of the process. Other descriptors do pile up: libxdp loses two with
// each program that it loads.
func sockets(t *testing.T) (count int) {
	files, err := filepath.Glob("/proc/self/fd/*")
	check(t, err)
	for _, file := range files {
		if target, _ := os.Readlink(file); strings.HasPrefix(target, "socket:") || strings.HasPrefix(target, "net:") {
			count++
		}
	}
	return count
}

func TestCloseFreesSocketsAndMemory(t *testing.T) {
	alone(t, func() {
		before := sockets(t)
		for range 10 { // whose pools would not all fit
			check(t, mustOpen(t, xdpPort).Close())
		}
		if after := sockets(t); after != before {
			t.Errorf("the sockets went from %d to %d", before, after)
		}
	})
}

func TestCloseFromAnotherNamespace(t *testing.T) {
	alone(t, func() {
		hosts := labtest.New(t, lab.Config{}).Hosts
		var p *Port
		labtest.Do(t, hosts[0], func() (err error) { p, err = Open(parse(t, xdpPort)); return err })
		labtest.Do(t, hosts[1], p.Close)
		link, err := hosts[0].Netlink().LinkByName(hosts[0].Interface)
		check(t, err)
		if link.Attrs().Xdp.Attached {
			t.Error("the port's program is still on its interface")
		}
	})
}

func TestFailureToOpenGivesTheRemedy(t *testing.T) {
	alone(t, func() {
		for line, remedy := range map[string]string{
			xdpPort + ",start_queue=7":                   "such as the queue",
			"--no-huge --vdev net_none0":                 "librte_net_",
			"--no-huge --vdev net_af_packet0,iface=none": "check its name and parameters",
			"--no-huge --vdev net_af_xdp0,colour=red":    "check its name and parameters",
		} {
			_, err := Open(parse(t, line))
			wantMention(t, err, remedy)
		}
		defer mustOpen(t, nullPort).Close()
		for line, remedy := range map[string]string{nullPort: "xnic node", "--no-huge -m 99 --vdev net_null1": "give each port the same"} {
			_, err := Open(parse(t, line))
			wantMention(t, err, remedy)
		}
	})
}

func TestFailureToStartGivesTheRemedy(t *testing.T) {
	for name, test := range map[string]struct{ option, remedy string }{
		"driver": {" -d /nowhere/librte_net_none.so", "librte_net_none.so"},
		"memory": {" -m 4", "raise -m"},
	} {
		t.Run(name, func(t *testing.T) {
			alone(t, func() {
				for range 2 {
					_, err := Open(parse(t, nullPort+test.option))
					wantMention(t, err, test.remedy)
				}
			})
		})
	}
}

// buildPreload compiles a file of testdata into a library, unless this process has it already.
func buildPreload(t *testing.T, name string) (library string) {
	library = filepath.Join(t.TempDir(), name+".so")
	if os.Getenv(childVariable) == "" {
		build := exec.Command("sh", "-c", `gcc -shared -fPIC -o "$0" "testdata/$1.c" $(pkg-config --cflags --libs libdpdk)`, library, name)
		if said, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, said)
		}
	}
	return library
}

func TestDPDKCannotEndTheProcess(t *testing.T) {
	library := buildPreload(t, "fatal")
	for fault, words := range map[string]string{"exit": "the driver quits", "panic": "mbuf is NULL", "later": "the driver quits"} {
		t.Run(fault, func(t *testing.T) {
			alone(t, func() {
				p, err := Open(parse(t, nullPort))
				for ; err == nil; err = p.Check() {
					time.Sleep(time.Millisecond)
				}
				wantMention(t, err, words)
				wantMention(t, err, "needs a new process")
				if p != nil && len(p.Receive()) > 0 {
					t.Error("DPDK is still called")
				}
			}, "LD_PRELOAD="+library, "FAULT="+fault)
		})
	}
}
