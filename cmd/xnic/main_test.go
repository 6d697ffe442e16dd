package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// binary is the command as users build it, in a folder that any user can read.
var binary string

func TestMain(m *testing.M) {
	var err error
	if kind := os.Getenv(rankVariable); kind != "" {
		err = beRank(kind)
	} else {
		err = buildAndRun(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "xnic")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "xnic")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	for _, path := range []string{dir, binary} {
		if err := os.Chmod(path, 0o755); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// command prepares a run with an empty environment, which is killed if it hangs.
func command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = []string{}
	cmd.Dir = filepath.Dir(binary)
	return cmd
}

// output calls run, which must succeed, and returns the standard output.
func output(t *testing.T, cmd *exec.Cmd, run func(*exec.Cmd) error) string {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := run(cmd); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &stderr)
	}
	return stdout.String()
}

// background calls start, and returns a function that waits for a line of progress.
func background(t *testing.T, cmd *exec.Cmd, start func(*exec.Cmd) error) (await func(text string)) {
	t.Helper()
	stderr, err := cmd.StderrPipe()
	check(t, err)
	check(t, start(cmd))
	t.Cleanup(func() { _ = cmd.Wait() }) // By now the test's context has killed it.
	lines := bufio.NewScanner(stderr)
	return func(text string) {
		t.Helper()
		for lines.Scan() {
			t.Log(lines.Text())
			if strings.Contains(lines.Text(), text) {
				return
			}
		}
		t.Fatalf("%v ended without saying %q", cmd.Args, text)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	for args, want := range map[string]string{
		"frobnicate":                     "unknown command",
		"bench --sizes 8,1G":             `"1G" is not a size`,
		"bench --rounds 0":               "above zero",
		"bench --device tin-can":         "tin-can",
		"bench cap --rounds 0":           "above zero",
		"bench incast --senders 0":       "senders",
		"bench paths --workloads x":      "beside-cubic",
		"bench paths --contenders x":     "bbr",
		"bench paths --duration 1ms":     "at least",
		"bench incast --queue 1":         "queue",
		"bench loss --percent 100":       "loss",
		"bench node --ranks 3":           "even",
		"bench node --device udp":        "device",
		"bench sharing --workloads tin":  "sparse, waiting",
		"bench cores --endpoints 3":      "1, 2, 4, 8",
		"bench frobnicate":               "unknown command",
		"bench --listen a --connect b":   "listen",
		"bench --connect 127.0.0.1":      "missing port",
		"bench --connect :7400":          "host and port",
		"bench --listen 127.0.0.1:0":     "XNIC_KEY_FILE",
		"keygen -o /no/such/folder/file": "no such file",
	} {
		var stderr strings.Builder
		cmd := command(t, strings.Fields(args)...)
		cmd.Stderr = &stderr
		stdout, _ := cmd.Output()
		if cmd.ProcessState.ExitCode() != 1 || len(stdout) > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("xnic %s: %v, printed %q and %q; want %q", args, cmd.ProcessState, stdout, &stderr, want)
		}
	}
}
