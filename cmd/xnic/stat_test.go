package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/internal/tool/stat"
)

// watchStat runs xnic stat live, and returns a function that waits until the entry of
// a process, which is zero if there is none, is as wanted.
func watchStat(t *testing.T, addr string) (await func(pid int, what string, holds func(stat.Entry) bool)) {
	cmd := command(t, "stat", "--json", "--interval", "20ms", addr)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // By now the test's context has killed it.
	snapshots := json.NewDecoder(stdout)
	return func(pid int, what string, holds func(stat.Entry) bool) {
		t.Helper()
		for {
			var s stat.Snapshot
			if err := snapshots.Decode(&s); err != nil {
				t.Fatalf("waiting until %s: %v", what, err)
			}
			if holds(append(slices.DeleteFunc(s.Entries, func(e stat.Entry) bool { return e.PID != pid }), stat.Entry{})[0]) {
				return
			}
		}
	}
}

func TestStatFollowsAManagerInAnotherNamespace(t *testing.T) {
	host := labtest.New(t, lab.Config{}).Hosts[0]
	manager := command(t, "node", "--iface", host.Interface, "--socket", "@manager", "--port", "7411")
	background(t, manager, host.Start)("serving")
	addr := host.Addr.String() + ":7411"
	pid := manager.Process.Pid
	await := watchStat(t, addr)
	answers := func(e stat.Entry) bool {
		return e.Trouble == "" && e.Manager != nil && strings.HasPrefix(e.Manager.Device, "xdp")
	}
	await(pid, "it answers", answers)

	if text := output(t, asNobody(command(t, "stat")), host.Run); !strings.Contains(text, "1 of other users not shown") ||
		strings.Contains(text, "pid") {
		t.Errorf("another user sees:\n%s", text)
	}
	check(t, manager.Process.Signal(syscall.SIGSTOP))
	await(pid, "its last answer stands in", func(e stat.Entry) bool { return e.Trouble == "stopped" && e.Manager != nil })
	wantMatches(t, output(t, command(t, "stat", ":7411"), (*exec.Cmd).Run), fmt.Sprintf(`manager %s  pid %d \(xnic\).*\n  silent +stopped\n`, addr, pid))
	check(t, manager.Process.Signal(syscall.SIGCONT))
	await(pid, "it answers again", answers)
	check(t, manager.Process.Kill())
	await(pid, "it has gone", func(e stat.Entry) bool { return e.PID == 0 })
}

func TestStatWatchesAUsersOwnManager(t *testing.T) {
	host := labtest.New(t, lab.Config{}).Hosts[0]
	background(t, asNobody(command(t, "node", "--iface", host.Interface, "--socket", "@manager")), host.Start)("serving")
	cmd := asNobody(command(t, "stat", "--interval", "20ms"))
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, host.Start(cmd))
	t.Cleanup(func() { _ = cmd.Wait() }) // By now the test's context has killed it.
	for lines := bufio.NewScanner(stdout); lines.Text() != "  a second  0 frames, 0 resends"; {
		if !lines.Scan() {
			t.Fatal("no rates were shown")
		}
	}
}

func wantMatches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no %q in:\n%s", pattern, text)
		}
	}
}

// scraper starts a command that serves metrics, and returns its process and a function that gets them.
func scraper(t *testing.T, args ...string) (pid int, scrape func() string) {
	cmd := command(t, append(args, "--metrics", "127.0.0.1:0")...)
	stderr, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // By now the test's context has killed it.
	line, err := bufio.NewReader(stderr).ReadString('\n')
	check(t, err)
	return cmd.Process.Pid, func() string {
		response, err := http.Get(regexp.MustCompile(`http://127\.0\.0\.1:\d+/metrics`).FindString(line))
		check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		check(t, err)
		if problems, err := promlint.New(strings.NewReader(string(body))).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("the metrics have problems: %v %v", problems, err)
		}
		return string(body)
	}
}

func TestStatAndManagerShowTheSameTraffic(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "socket")
	key := xnic.NewKey()
	managerPID, scrapeManager := scraper(t, "node", "--iface", "127.0.0.1", "--socket", socket)
	wantMatches(t, scrapeManager(), `xnic_manager_clients\{.*\} 0\n`)
	client, err := xnic.Open(xnic.Config{Key: key, Device: xnic.DeviceNode, NodeSocket: socket})
	check(t, err)
	defer client.Close()
	direct, err := xnic.Open(xnic.Config{Key: key, Device: xnic.DeviceUDP, Addr: "127.0.0.1:0"})
	check(t, err)
	defer direct.Close()
	peer, err := direct.Connect(t.Context(), client.Addr())
	check(t, err)
	for range 3 {
		check(t, direct.Send(t.Context(), peer, 1, nil))
	}
	check(t, direct.Flush(t.Context(), peer))
	direct.StartRecv(peer, 42, nil)

	ofManager := []string{
		fmt.Sprintf(`xnic_manager_clients\{.*pid="%d".*\} 1\n`, managerPID),
		fmt.Sprintf(`xnic_link_packets_received_total\{.*pid="%d".*\} [1-9]`, managerPID),
	}
	wantMatches(t, scrapeManager(), ofManager...)
	args := []string{"stat", "--timeout", "1m", direct.Addr(), client.Addr(), regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(client.Info().Manager)}
	_, scrapeHost := scraper(t, args...)
	wantMatches(t, scrapeHost(), append(ofManager,
		fmt.Sprintf(`xnic_messages_short_sent_total\{addr="%s",.*pid="%d".*\} 3\n`, direct.Addr(), os.Getpid()),
		fmt.Sprintf(`xnic_messages_queued\{addr="%s".*\} 3\n`, client.Addr()),
		fmt.Sprintf(`xnic_round_trip_mean_seconds\{addr="%s"`, direct.Addr()),
		fmt.Sprintf(`xnic_endpoint_info\{addr="%s".*device="node"`, client.Addr()))...)
	text := output(t, command(t, args...), (*exec.Cmd).Run)
	wantMatches(t, text, `sent +3 short`, `3 messages without a receive`, `1 clients`,
		fmt.Sprintf(`pending +\S+ in receive, peer %d \(%s\), tag 42: waits for a message`, peer, client.Addr()))
}
