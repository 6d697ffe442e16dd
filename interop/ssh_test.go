//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// startSSH lets root log in to each node, with a plain ssh HOST, from any host.
// The nodes in refusing know no key of root's.
func (c *cluster) startSSH(refusing ...int) {
	need(c.t, "ssh")
	c.write(".ssh/config", "BatchMode yes\nStrictHostKeyChecking yes\nKexAlgorithms curve25519-sha256\n")
	for _, key := range []string{".ssh/id_ed25519", "host_key"} {
		tool(c.t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", c.path(key))
	}
	c.write(".ssh/known_hosts", "* "+c.read("host_key.pub"))
	config := c.write("sshd_config", "HostKey "+c.path("host_key")+`
PidFile none
StrictModes no
AuthenticationMethods publickey
`)
	for host := 1; host < len(c.Hosts); host++ {
		keys := c.path(".ssh/id_ed25519.pub")
		if slices.Contains(refusing, host) {
			keys = "none"
		}
		c.start(sshLog(host), host, need(c.t, "sshd"), "-D", "-e", "-f", config, "-o", "AuthorizedKeysFile="+keys)
	}
	for host := 1; host < len(c.Hosts); host++ {
		c.awaitLog(sshLog(host), "Server listening on 0.0.0.0")
	}
}

func sshLog(host int) string { return "sshd-" + hostName(host) + ".log" }

// loginsFromHead counts the nodes that the launcher itself logged in to.
func (c *cluster) loginsFromHead() (n int) {
	for host := 1; host < len(c.Hosts); host++ {
		n += strings.Count(c.read(sshLog(host)), "Accepted publickey for root from "+c.Hosts[head].Addr.String()+" ")
	}
	return n
}

// overSSH returns the arguments of xnic for a job with a rank on each node.
func (c *cluster) overSSH(args ...string) []string {
	return append([]string{"run", "-n", strconv.Itoa(len(c.names())), "--hosts", strings.Join(c.names(), ",")}, args...)
}

func TestSSHCarriesAwkwardNames(t *testing.T) {
	const awkward = `a b 'c' "d" $HOME;*`
	c := newCluster(t, 5)
	c.startSSH()
	dir := c.path(awkward)
	launcher := filepath.Join(dir, "xnic "+awkward)
	program := filepath.Join(dir, "rank "+awkward)
	check(t, os.Mkdir(dir, 0o700))
	check(t, os.Link(xnic, launcher))
	check(t, os.Link(rankProgram, program))
	words := []string{awkward, "", "two\nlines", `back\slash`, "`id`", "$(id)", "--flat"}

	argv := slices.Concat([]string{"env", "-C", dir, "RANK_NOTE=" + awkward, launcher}, c.overSSH(program, "ring"), words)
	for _, r := range expectRing(t, c.run(argv...), c.names()) {
		if !slices.Equal(r.Words, words) || r.Dir != dir || r.Note != awkward {
			t.Errorf("rank %d has the arguments %q, directory %q and variable %q", r.Rank, r.Words, r.Dir, r.Note)
		}
	}
	if n := c.loginsFromHead(); n == 0 || n >= len(c.names()) {
		t.Errorf("the launcher made %d of the %d logins, but nodes should make some", n, len(c.names()))
	}
}

func TestSSHFlatLaunch(t *testing.T) {
	c := newCluster(t, 4)
	c.startSSH()
	expectRing(t, c.run(append([]string{xnic}, c.overSSH("--flat", rankProgram, "ring")...)...), c.names())
	if n := c.loginsFromHead(); n != len(c.names()) {
		t.Errorf("the launcher made %d of the %d logins", n, len(c.names()))
	}
}

func TestSSHRefusalNamesTheHost(t *testing.T) {
	for refusing := 1; refusing <= 4; refusing++ {
		t.Run(hostName(refusing), func(t *testing.T) {
			c := newCluster(t, 4)
			c.startSSH(refusing)
			o := c.try(append([]string{xnic}, c.overSSH(rankProgram, "wait")...)...)
			// ssh names the host too, which must not pass for xnic's doing so.
			_, verdict, _ := strings.Cut(o.stderr, "xnic: ")
			verdict, _, _ = strings.Cut(verdict, "root@")
			if o.status == 0 || !strings.Contains(verdict, hostName(refusing)) || !strings.Contains(o.stderr, "Permission denied") {
				t.Error(o)
			}
			awaitNone(t, rankProgram, xnic)
		})
	}
}

func TestSSHLeavesNoRankAfterKill(t *testing.T) {
	c := newCluster(t, 5)
	c.startSSH()
	launcher := c.start("job.log", head, append([]string{xnic}, c.overSSH(rankProgram, "wait")...)...)
	c.awaitLog("job.log", "joined")
	if n := running(rankProgram); n != len(c.names()) {
		t.Fatalf("%d ranks run on %d nodes", n, len(c.names()))
	}
	check(t, launcher.Kill())
	awaitNone(t, rankProgram, xnic)
}

// A node has one queue, so two ranks on it share the job's manager, which sends for them.
func TestSSHPassesOnTheDSCP(t *testing.T) {
	c := newCluster(t, 2)
	c.startSSH()
	check(t, c.RequireDSCP(34))
	marked := []string{"env", "XNIC_DSCP=AF41", xnic}
	expectRing(t, c.run(append(marked, c.overSSH(rankProgram, "ring")...)...), c.names())
	output := c.run(append(marked, "run", "--hosts", "n1:2,n2:2", rankProgram, "ring")...)
	if strings.Count(output, `"XDPSent":0`) != 4 {
		t.Errorf("want four ranks with no queue of their own, got:\n%s", output)
	}
}

func TestSSHCarriesAReport(t *testing.T) {
	c := newCluster(t, 1)
	c.startSSH()
	c.run(xnic, "report", c.Hosts[head].Addr.String(), c.Hosts[1].Addr.String(), "--bench", "--rounds 1 --sizes 8 --duration 5ms")
	text := c.read("xnic-report.md")
	if strings.Count(text, "xnic ÷ baseline") != 2 || !strings.Contains(text, "No section failed") || c.loginsFromHead() == 0 {
		t.Errorf("the report is:\n%s", text)
	}
}
