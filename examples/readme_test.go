//go:build linux

package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// buildREADME builds the README's first program into dir, as sum.
func buildREADME(t *testing.T, dir string) string {
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, program, _ := strings.Cut(string(readme), "```go\n")
	program, _, _ = strings.Cut(program, "```")
	source, sum := filepath.Join(dir, "sum.go"), filepath.Join(dir, "sum")
	if err := os.WriteFile(source, []byte(program), 0o600); err != nil {
		t.Fatal(err)
	}
	build(t, sum, source)
	return sum
}

func testREADME(t *testing.T, xnic string) {
	sum := buildREADME(t, t.TempDir())
	labtest.NeedRoot(t)
	out, err := exec.CommandContext(t.Context(), xnic, "run", "-n", "8", "--lab", "4", sum).CombinedOutput()
	if err != nil || strings.Count(string(out), "the ranks add up to 28\n") != 8 {
		t.Errorf("%v, with the output:\n%s", err, out)
	}
}
