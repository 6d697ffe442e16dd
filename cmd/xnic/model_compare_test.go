package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestCompareSavesJSONBesideItsTable(t *testing.T) {
	run := func(flags ...string) string {
		return output(t, command(t, append([]string{"model", "compare", "allgather", "--ranks=4", "--sizes=8"}, flags...)...),
			(*exec.Cmd).Run)
	}
	file := filepath.Join(t.TempDir(), "model.json")
	text := run("--save", file)
	saved, err := os.ReadFile(file)
	check(t, err)
	if text != run() || string(saved) != run("--json") {
		t.Errorf("it printed\n%s\nand saved\n%s", text, saved)
	}
}
