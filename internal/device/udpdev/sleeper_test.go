package udpdev

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

// polled reports whether fd is in any epoll set of this process.
func polled(fd int) bool {
	member := regexp.MustCompile(fmt.Sprintf(`(?m)^tfd: +%d `, fd))
	names, _ := filepath.Glob("/proc/self/fdinfo/*")
	for _, name := range names {
		if info, _ := os.ReadFile(name); member.Match(info) {
			return true
		}
	}
	return false
}

func TestSocketIsPolledOnlyFromASleepUntilStayAwake(t *testing.T) {
	d := open(t, loopback, here)
	if polled(d.fd) {
		t.Error("polled before any sleep")
	}
	go func() {
		for !polled(d.fd) {
			time.Sleep(time.Millisecond)
		}
		d.Wake()
	}()
	d.Sleep(time.Hour)
	d.StayAwake()
	if polled(d.fd) {
		t.Error("polled after StayAwake")
	}
}

func TestWatchedDescriptorEndsSleep(t *testing.T) {
	d, other := open(t, loopback, here), open(t, loopback, here)
	d.WatchSocket(other.fd)
	d.SendTo(other.Info().Addr, netip.Addr{}, nil)
	start := time.Now()
	d.Sleep(20 * time.Second)
	if time.Since(start) >= 20*time.Second {
		t.Error("Sleep ran to its time-out")
	}
}
