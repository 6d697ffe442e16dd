//go:build interop

package interop

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestOFIInfoListsTheProvider(t *testing.T) {
	c := newOFICluster(t, 1)
	out := c.run(need(t, "fi_info"), "-p", "xnic", "-t", "FI_EP_RDM", "-c", "FI_MSG|FI_TAGGED|FI_DIRECTED_RECV|FI_MULTI_RECV", "-v")
	for _, want := range []string{"prov_name: xnic", "type: FI_EP_RDM", "FI_TAGGED", c.Hosts[head].Addr.String()} {
		if !strings.Contains(out, want) {
			t.Errorf("fi_info does not say %q:\n%s", want, out)
		}
	}
	c.run("fi_info", "-p", "xnic", "-c", "FI_RMA|FI_ATOMIC")
	if o := c.try("fi_info", "-p", "xnic", "-c", "FI_COLLECTIVE"); o.status == 0 {
		t.Errorf("the provider offers collectives: %v", o)
	}
}

func TestOFIPingpong(t *testing.T) {
	for _, mode := range []string{"msg", "tagged"} {
		for size, turns := range map[int]int{8: 200, 1 << 20: 3} {
			t.Run(mode+"/"+strconv.Itoa(size), func(t *testing.T) {
				c := newOFICluster(t, 1)
				c.env = append(c.env, "XNIC_KEY_FILE="+c.keyFile())
				// With -c it checks the contents of each message.
				line := []string{
					need(t, "fi_pingpong"), "-p", "xnic", "-e", "rdm", "-m", mode, "-c", "-S", strconv.Itoa(size),
					"-I", strconv.Itoa(turns),
				}
				c.start("server.log", 1, slices.Concat([]string{"sh", "-c", `"$@" -B 47592; echo "status $?"`, "sh"}, line)...)
				eventually(t, "the server's port", func() bool {
					sockets, _ := c.command(1, "cat", "/proc/net/tcp").Output() // It is tried again.
					return strings.Contains(string(sockets), ":B9E8 ")
				})
				o := c.try(append(line, "-P", "47592", c.addrs()[0])...)
				if o.status != 0 {
					t.Fatal(o)
				}
				c.awaitLog("server.log", "status ")
				server := c.read("server.log")
				if !strings.Contains(server, "status 0") {
					t.Error("the server failed")
				}
				expectXDP(t, endpointReports(t, o.stderr+server, 2), uint64(turns*(1+size/1500)))
			})
		}
	}
}
