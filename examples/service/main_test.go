package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

const runMain = "SERVICE_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
		return
	}
	m.Run()
}

func TestServerAndClient(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte(xnic.FormatKey(xnic.NewKey())), 0o600); err != nil {
		t.Fatal(err)
	}
	service := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
		cmd.Env = []string{runMain + "=1", "XNIC_KEY_FILE=" + keyFile}
		return cmd
	}
	server := service("127.0.0.1:0")
	stderr, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	info, _ := bufio.NewReader(stderr).ReadString('\n')
	addr, _, _ := strings.Cut(strings.TrimPrefix(info, "udp on "), ",")
	if out, err := service("-n", "200", "127.0.0.1:0", addr).Output(); err != nil ||
		!strings.HasPrefix(string(out), "200 correct replies\n") {
		t.Errorf("the client of %q printed %q: %v", info, out, err)
	}
	if err := server.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := server.Wait(); err != nil {
		t.Errorf("the server ended with %v", err)
	}
}

func TestHistogram(t *testing.T) {
	const µs = time.Microsecond
	want := "round trip: median 7µs, 99% 16µs, longest 16µs\n" +
		"<       8 µs        3 " + strings.Repeat("#", 38) + "\n" +
		"<      16 µs        0 \n" +
		"<      32 µs        1 " + strings.Repeat("#", 13) + "\n"
	if got := histogram([]time.Duration{16 * µs, 4 * µs, 7 * µs, 5 * µs}); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
