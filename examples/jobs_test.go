//go:build linux

// Package examples_test runs the examples that are jobs. Each checks its own results.
package examples_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func build(t *testing.T, output string, sources ...string) {
	t.Helper()
	args := append([]string{"build", "-buildvcs=false", "-o", output}, sources...)
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestJobs(t *testing.T) {
	dir := t.TempDir()
	build(t, dir, "./ring", "./halo", "./kv", "../cmd/xnic")
	xnic := filepath.Join(dir, "xnic")
	t.Run("README", func(t *testing.T) { testREADME(t, xnic) })
	for name, result := range map[string]func(ranks int) string{
		"ring": func(n int) string { return fmt.Sprintf("%d ranks add up to %d\n", n, n*(n-1)/2) },
		"halo": func(n int) string { return fmt.Sprintf("%d ranks match the exact solution", n) },
		"kv":   func(n int) string { return fmt.Sprintf("%d ranks share %d keys\n", n, 16*n) },
	} {
		run := func(t *testing.T, ranks int, device string, command ...string) {
			command = append(command, filepath.Join(dir, name))
			out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
			if err != nil || !strings.HasPrefix(string(out), result(ranks)) || !strings.Contains(string(out), device) {
				t.Errorf("%v, with the output:\n%s", err, out)
			}
		}
		t.Run(name+"/alone", func(t *testing.T) { run(t, 1, "127.0.0.1") })
		t.Run(name+"/one host", func(t *testing.T) { run(t, 5, "127.0.0.1", xnic, "run", "-n", "5") })
		t.Run(name+"/lab", func(t *testing.T) {
			labtest.NeedRoot(t)
			run(t, 4, "xdp on 10.77.0.1", xnic, "run", "-n", "4", "--lab", "4")
			run(t, 8, "whose manager has xdp on 10.77.0.1", xnic, "run", "-n", "8", "--lab", "4")
		})
	}
}
