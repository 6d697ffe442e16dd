//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"
)

func TestOFITakesTheFirstListedInterface(t *testing.T) {
	c := newOFICluster(t, 0)
	c.run("sh", "-c", "echo 0 >/proc/sys/net/ipv6/conf/default/disable_ipv6")
	commands := "link add second type veth peer name end\nlink set second up\n"
	for i := range 200 {
		commands += fmt.Sprintf("address add 10.96.0.%d/32 dev second\n", i+1)
	}
	commands += "address add 192.168.5.1/24 dev second label second:1\naddress add fd05::1/64 dev second nodad\n"
	c.run(need(t, "ip"), "-batch", c.write("commands", commands))

	own := c.Hosts[head].Addr.String()
	for list, want := range map[string]string{
		"missing, second,eth0":                   "10.96.0.1",
		"eth0,second":                            own,
		"192.168.0.0/16,eth0":                    "192.168.5.1",
		"second:1":                               "192.168.5.1",
		"10.96.0.200,eth0":                       "10.96.0.200",
		"fd05::/64,eth0":                         "[fd05::1]",
		"10.96.0.0/33,sec,eth0":                  own,
		strings.Repeat("missing,", 500) + "eth0": own,
	} {
		out := c.run("env", "XNIC_IFACE="+list, need(t, "fi_info"), "-p", "xnic", "-v")
		if !strings.Contains(out, "://"+want+":") {
			t.Errorf("with XNIC_IFACE=%.40s the address is not %s:\n%s", list, want, out)
		}
	}
	if o := c.try("env", "XNIC_IFACE=missing,172.16.0.0/12", "fi_info", "-p", "xnic"); o.status == 0 {
		t.Errorf("no entry fits, and yet: %v", o)
	}
}
