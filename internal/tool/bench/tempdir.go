package bench

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// A tempDir is a folder that is deleted when its owner removes it or dies. A deferred call would
// not suffice: a second signal ends the command at once, and timeout(1) sends two. So a
// separate process makes the folder and deletes it.
type tempDir struct {
	path    string
	cleaner *exec.Cmd
	stdin   io.Closer
}

// cleanerScript prints the folder's path, and deletes the folder at the end of its input. It
// ignores signals because a service manager sends them to every process. It tries more than once
// because the owner's children may still add files as they die.
const cleanerScript = `trap '' PIPE HUP INT TERM
dir=$(command -p mktemp -d "${TMPDIR:-/tmp}/xnic-bench-XXXXXXXX") && CDPATH= cd "$dir" || exit
printf %s "$PWD"
exec >/dev/null 2>&1
read -r line
for try in 1 2 3 4 5; do command -p rm -rf "$PWD" && break; command -p sleep 1; done`

// needTempDir sets h.tempDir on first use.
func (h *Harness) needTempDir() error {
	if h.tempDir != nil {
		return nil
	}
	var stderr strings.Builder
	cmd := exec.Command("/bin/sh", "-c", cleanerScript)
	cmd.Stderr = &stderr
	cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true} // A signal to the owner's process group must miss it.
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, cmd.Start()); err != nil {
		return fmt.Errorf("make a temporary folder: %w", err)
	}
	path, err := io.ReadAll(stdout)
	if err != nil || len(path) == 0 {
		stdin.Close()
		err = errors.Join(err, cmd.Wait())
		return fmt.Errorf("make a temporary folder: %w\n%s", err, &stderr)
	}
	h.tempDir = &tempDir{path: string(path), cleaner: cmd, stdin: stdin}
	return nil
}

// alias names the folder for programs that create a path's missing parents. A program that
// outlives the folder cannot create it again through this name.
func (d *tempDir) alias() string { return fmt.Sprintf("/proc/%d/cwd", d.cleaner.Process.Pid) }

// remove returns once the folder is gone.
func (d *tempDir) remove() {
	d.stdin.Close()
	_ = d.cleaner.Wait() // At worst the folder stays among the temporary files.
}
