package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
)

const runMain = "PINGPONG_RUN_MAIN"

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
	pingpong := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
		cmd.Env = []string{runMain + "=1", "XNIC_KEY_FILE=" + keyFile}
		return cmd
	}
	server := pingpong("127.0.0.1:0")
	stderr, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	info, _ := bufio.NewReader(stderr).ReadString('\n')
	addr, _, _ := strings.Cut(strings.TrimPrefix(info, "udp on "), ",")
	if out, err := pingpong("127.0.0.1:0", addr, "hello").Output(); err != nil || string(out) != "HELLO\n" {
		t.Errorf("the client of %q printed %q: %v", info, out, err)
	}
	if err := server.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := server.Wait(); err != nil {
		t.Errorf("the server ended with %v", err)
	}
}
