package launch

import (
	"testing"

	"github.com/xnic-net/xnic/pmi/hosts"
)

func TestLoopbackIsTheLaunchersHost(t *testing.T) {
	for name, want := range map[string]bool{
		"127.0.0.1": true, "127.8.9.10": true, "127.1": true, "::1": true, "0:0:0:0:0:0:0:1": true, "::ffff:127.0.0.1": true,
		"0.0.0.0": true, "::": true, "LocalHost": true, "localhost.": true, "n1.localhost": true,
		"10.0.0.127": false, "127.example": false, "notlocalhost": false, "localhost.example": false, "2001:db8::1": false,
	} {
		if got := newSite(hosts.Host{Name: name}, 0, "head").Here; got != want {
			t.Errorf("%s is here: %v", name, got)
		}
	}
}

func TestOnlyTheLauncherLogsInToLoopback(t *testing.T) {
	list := []hosts.Host{{Name: "a"}, {Name: "localhost", Port: 2222}, {Name: "127.0.0.1", User: "me"}, {Name: "b"}, {Name: "c"}}
	sites, _ := sitesOf(list, "head")
	for _, tree := range subtrees(sites, false) {
		for i, s := range tree {
			if s.Here || i > 0 && (s.Node == 1 || s.Node == 2) {
				t.Errorf("%+v is started by %s", s, tree[0].Host.Name)
			}
		}
	}
}
