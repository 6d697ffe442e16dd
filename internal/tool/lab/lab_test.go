package lab_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, h *lab.Host) (conn *net.UDPConn) {
	labtest.Do(t, h, func() (err error) {
		conn, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(h.Addr, 0)))
		return err
	})
	t.Cleanup(func() { conn.Close() })
	return conn
}

// delivered sends n datagrams at once, and counts arrivals until all are in or none comes.
func delivered(t *testing.T, from, to *lab.Host, n, size int) (got int) {
	a := listen(t, from)
	b := listen(t, to)
	buf := make([]byte, size)
	for range n {
		_, _ = a.WriteTo(buf, b.LocalAddr()) // A link that is down refuses it.
	}
	for ; got < n; got++ {
		check(t, b.SetReadDeadline(time.Now().Add(500*time.Millisecond)))
		if _, err := b.Read(buf); err != nil {
			break
		}
	}
	return got
}

func TestFirstDatagramArrives(t *testing.T) {
	for _, cfg := range []lab.Config{{}, {Bridge: true}, {Hosts: 4}} {
		hosts := labtest.New(t, cfg).Hosts
		for i, h := range hosts {
			if delivered(t, h, hosts[(i+1)%len(hosts)], 1, 100) != 1 {
				t.Errorf("%+v: host %d does not reach the next", cfg, i)
			}
		}
	}
}

func TestInterfacesAreAsAsked(t *testing.T) {
	for _, h := range labtest.New(t, lab.Config{Queues: 3, MTU: 9000}).Hosts {
		labtest.Do(t, h, func() error {
			link, err := netlink.LinkByName(h.Interface)
			check(t, err)
			if a := link.Attrs(); a.MTU != 9000 || a.NumRxQueues != 3 || a.NumTxQueues != 3 || a.HardwareAddr.String() != h.MAC.String() {
				t.Errorf("interface is %+v", a)
			}
			addrs, err := netlink.AddrList(link, netlink.FAMILY_ALL)
			if len(addrs) != 1 || addrs[0].IP.String() != h.Addr.String() {
				t.Errorf("addresses are %v, want only %v", addrs, h.Addr)
			}
			return err
		})
	}
}

func TestSetLink(t *testing.T) {
	hosts := labtest.New(t, lab.Config{Bridge: true}).Hosts
	for want, up := range []bool{false, true} {
		check(t, hosts[0].SetLink(up))
		if got := delivered(t, hosts[0], hosts[1], 1, 100); got != want {
			t.Errorf("up=%v: %d datagrams arrived", up, got)
		}
	}
}

func TestSetLoss(t *testing.T) {
	l := labtest.New(t, lab.Config{Bridge: true})
	for _, c := range []struct {
		loss        float64
		least, most int
	}{{1, 0, 0}, {0.25, 110, 185}, {0, 200, 200}} {
		check(t, l.SetLoss(c.loss))
		if got := delivered(t, l.Hosts[0], l.Hosts[1], 200, 8); got < c.least || got > c.most {
			t.Errorf("loss %v: %d of 200 arrived", c.loss, got)
		}
	}
}

func TestThrottleDropsOneWay(t *testing.T) {
	l := labtest.New(t, lab.Config{Bridge: true})
	check(t, l.Throttle(l.Hosts[1], 200_000, 5000))
	if got := delivered(t, l.Hosts[0], l.Hosts[1], 60, 1000); got < 4 || got > 40 {
		t.Errorf("%d of 60 passed a queue that holds 4", got)
	}
	if got := delivered(t, l.Hosts[1], l.Hosts[0], 60, 1000); got != 60 {
		t.Errorf("%d of 60 arrived the other way", got)
	}
}

func TestChildRunsInsideUntilClose(t *testing.T) {
	l := labtest.New(t, lab.Config{})
	child := exec.Command("sleep", "1000")
	check(t, l.Hosts[1].Start(child))
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/fib_trie", child.Process.Pid))
	check(t, err)
	if !strings.Contains(string(table), "-- "+l.Hosts[1].Addr.String()+"\n") {
		t.Errorf("the child does not have the host's address:\n%s", table)
	}
	check(t, l.Close())
	if err := child.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Errorf("the child ended with %v", err)
	}
}

func TestChildDiesWithParent(t *testing.T) {
	labtest.NeedRoot(t)
	if os.Getenv("LAB_TEST_PARENT") != "" {
		child := exec.Command("sh", "-c", "echo started; exec sleep 1000")
		child.Stdout = os.Stdout
		check(t, labtest.New(t, lab.Config{}).Hosts[0].Run(child))
		return
	}
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	check(t, r.SetReadDeadline(time.Now().Add(30*time.Second)))
	parent := exec.Command(os.Args[0], "-test.run=^TestChildDiesWithParent$")
	parent.Env = append(os.Environ(), "LAB_TEST_PARENT=1")
	parent.Stdout = w
	check(t, parent.Start())
	w.Close()
	line, _ := bufio.NewReader(r).ReadString('\n')
	check(t, parent.Process.Kill())
	_ = parent.Wait()
	// The pipe ends only when the child has gone too.
	if _, err := io.ReadAll(r); line != "started\n" || err != nil {
		t.Errorf("the child said %q, and waiting for its end gave %v", line, err)
	}
}

func TestCloseLeaksNoDescriptor(t *testing.T) {
	labtest.NeedRoot(t)
	count := func() int {
		l, err := lab.New(lab.Config{Hosts: 3})
		check(t, err)
		check(t, l.Close())
		if _, err := lab.New(lab.Config{MTU: 1}); err == nil {
			t.Fatal("an MTU of 1 was accepted")
		}
		open, err := os.ReadDir("/proc/self/fd")
		check(t, err)
		return len(open)
	}
	if before, after := count(), count(); after > before {
		t.Errorf("descriptors grew from %d to %d", before, after)
	}
}
