package bench

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const janitorName = "xnic-bench-janitor"

// A scratch is a temporary folder that goes when its owner removes it or dies. A deferred
// call would not do: a second signal ends the command at once, and timeout(1) sends two.
// So another process, the janitor, makes the folder and removes it.
type scratch struct {
	dir      string
	janitor  *exec.Cmd
	lifeline io.Closer // the janitor acts when this closes
}

// The janitor is a copy of whichever program wants the folder.
func init() {
	if len(os.Args) == 1 && os.Args[0] == janitorName {
		if err := tendScratch(); err != nil {
			fmt.Fprint(os.Stderr, err)
			unix.Exit(1)
		}
		unix.Exit(0) // os.Exit would linger for a second under the race detector.
	}
}

func newScratch() (*scratch, error) {
	var complaint strings.Builder
	// What is sent to the owner's process group must miss it.
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{janitorName}, Stderr: &complaint, SysProcAttr: &unix.SysProcAttr{Setsid: true}}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answer, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the janitor: %w", err)
	}
	dir, err := io.ReadAll(answer)
	if err != nil || len(dir) == 0 {
		lifeline.Close()
		err = errors.Join(err, cmd.Wait())
		return nil, fmt.Errorf("make a temporary folder: %w\n%s", err, &complaint)
	}
	return &scratch{string(dir), cmd, lifeline}, nil
}

// alias names the folder for programs that make a path's missing parents. One that is
// still running when the folder goes cannot bring it back by this name.
func (s *scratch) alias() string { return fmt.Sprintf("/proc/%d/cwd", s.janitor.Process.Pid) }

// remove returns once the folder is gone.
func (s *scratch) remove() {
	s.lifeline.Close()
	_ = s.janitor.Wait() // At worst the folder stays among the temporary files.
}

// tendScratch is the janitor's life. It prints the folder's path, and waits for the end of its input.
func tendScratch() error {
	// The owner may be dead before it has the path, and a service manager signals every process.
	signal.Ignore(unix.SIGPIPE, unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "xnic-bench-")
	if err != nil {
		return err
	}
	if err = os.Chdir(dir); err == nil {
		fmt.Print(dir)
		os.Stdout.Close()
		_, err = io.Copy(io.Discard, os.Stdin)
	}
	for { // The owner's children may add files in their last moments.
		if failure := os.RemoveAll(dir); !errors.Is(failure, unix.ENOTEMPTY) {
			return errors.Join(err, failure)
		}
	}
}
