package main

import (
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// SIGKILL stands for a second signal, which runs no deferred call either but has to be timed.
func TestKilledBenchLeavesNoFolder(t *testing.T) {
	labtest.NeedRoot(t)
	if runtime.NumCPU() < 2 {
		t.Skip("MPICH needs two CPUs")
	}
	// The compiler runs while the folder exists, and kills the command's whole group.
	compiler := filepath.Join(t.TempDir(), "mpicc.mpich")
	check(t, os.WriteFile(compiler, []byte("#!/bin/sh\nkill -KILL 0\n"), 0o700))
	for _, args := range [][]string{{"mpi", "--mpicc", compiler}, {"sizes", "--contenders=mpich", "--mpicc", compiler}, {"collectives"}} {
		t.Run(args[0], func(t *testing.T) {
			temporary := t.TempDir()
			cmd := command(t, append([]string{"bench"}, args...)...)
			cmd.Env = []string{"TMPDIR=" + temporary, "PATH=" + filepath.Dir(compiler)}
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			if said, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != -1 {
				t.Fatalf("it was not killed: %v\n%s", err, said)
			}
			awaitEmpty(t, temporary)
		})
	}
}

func awaitEmpty(t *testing.T, dir string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		left, err := os.ReadDir(dir)
		check(t, err)
		if len(left) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%v is left", left)
		}
	}
}
