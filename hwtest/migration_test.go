package hwtest

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// The server reads one of four queues, so the client is likely to send from other ports too.
func TestAnAFXDPServerFollowsAClientWhosePortANATChanges(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{Queues: 4})
	server, client := joinedOn(t, hosts, overXDP, overUDP)
	exchange(server, client, mixedSizes(server), 4)
	if s := server.stats().Link; s.Migrations > 0 {
		t.Fatalf("a change of the source port was taken for a move: %+v", s)
	}
	// Unlike a real NAT, nftables would update the zero that AF_XDP sends for "no checksum".
	nft := exec.Command("nft", "-f", "-")
	nft.Stdin = strings.NewReader(fmt.Sprintf(`table ip nat {
		chain out { type filter hook output priority 0; udp sport %[1]d udp sport set %[2]d; }
		chain in { type filter hook prerouting priority 0; udp dport %[1]d drop; udp dport %[2]d udp dport set %[1]d udp checksum set 0; }
	}
`, labPort, labPort+1))
	check(t, l.Hosts[1].Run(nft))
	exchange(client, server, mixedSizes(server), 1)
	before := server.stats()
	exchange(server, client, mixedSizes(server), 4)
	if after := server.stats(); after.Link.Migrations != 1 || after.Device.XDPSent == before.Device.XDPSent {
		t.Errorf("want one move, and AF_XDP on the new path: %+v", after)
	}
}
