package launch

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// AgentCommand is the one argument with which the launcher starts an agent.
const AgentCommand = "run-agent"

// maxQuote is how much of a login's output an error repeats.
const maxQuote = 1 << 10

// portableShell returns a remote shell that works from any directory.
func portableShell(shell []string) ([]string, error) {
	if len(shell) == 0 {
		// Nobody could answer a prompt, and a terminal would garble the frames.
		return []string{"ssh", "-T", "-o", "BatchMode=yes"}, nil
	}
	if !strings.Contains(shell[0], "/") {
		return shell, nil
	}
	path, err := filepath.Abs(shell[0])
	return append([]string{path}, shell[1:]...), err
}

// loginArgs returns the command that starts an agent at a site.
func (j *job) loginArgs(s site) ([]string, error) {
	if s.Here {
		self, err := os.Executable()
		return []string{self, AgentCommand}, err
	}
	args := slices.Concat(j.RemoteShell, s.loginFlags())
	return append(args, s.Host.Name, singleQuote(j.Agent)+" "+AgentCommand), nil
}

// loginFlags returns the remote shell's flags for the site's user and port.
func (s site) loginFlags() (flags []string) {
	if s.Host.User != "" {
		flags = append(flags, "-l", s.Host.User)
	}
	if s.Host.Port != 0 {
		flags = append(flags, "-p", strconv.Itoa(s.Host.Port))
	}
	return flags
}

func singleQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// plainWord matches what a shell leaves as it is.
var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellQuote quotes a word if a shell would change it.
func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return singleQuote(word)
}

// A shell is a running remote shell, or an agent on this host.
type shell struct {
	*group
	pipes  pipes
	exited chan struct{} // closed once status is set and stderr is read
	status syscall.WaitStatus
	stderr tail
}

func startShell(j *job, s site) (*shell, error) {
	args, err := j.loginArgs(s)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := openPipes()
	if err != nil {
		return nil, err
	}
	defer closeAll(theirs[:]...)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = theirs[kindStdin]
	cmd.Stdout = theirs[kindStdout]
	cmd.Stderr = theirs[kindStderr]
	// In a session of its own the shell survives Ctrl-C, which it must pass on to the ranks.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	g, err := startGroup(cmd)
	if err != nil {
		closeAll(ours[:]...)
		return nil, err
	}
	sh := &shell{group: g, pipes: ours, exited: make(chan struct{})}
	go sh.watch()
	return sh, nil
}

func (sh *shell) watch() {
	var reader sync.WaitGroup
	reader.Go(func() { _, _ = io.Copy(&sh.stderr, &drain{pipe: sh.pipes[kindStderr]}) })
	sh.status = sh.wait()
	sh.pipes.expire()
	// Unlike a rank's, a shell's late errors are not worth a wait.
	_ = sh.pipes[kindStderr].SetReadDeadline(time.Now())
	reader.Wait()
	close(sh.exited)
}

// hangUp ends the shell at once. An agent at its far end then kills its ranks.
func (sh *shell) hangUp() {
	sh.kill()
	closeAll(sh.pipes[:]...)
}

// A tail keeps the end of a stream.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-maxQuote):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}

// quote formats what a login printed for an error message, without control characters.
func quote(source, text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" {
			fmt.Fprintf(&b, "\n  %s: %s", source, strings.Map(printable, line))
		}
	}
	return b.String()
}

func printable(r rune) rune {
	if strconv.IsPrint(r) || r == '\t' {
		return r
	}
	return '?'
}
