package launch_test

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It cannot fail.
	return data
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func TestInputGoesToRankZero(t *testing.T) {
	data := randomBytes(8 << 20)
	for _, hosts := range []string{"a,localhost", "localhost,a"} {
		r := prepare(t, "--hosts", hosts, "--label", "sha256sum")
		r.Stdin = bytes.NewReader(data)
		r.expect(0).expectLines(fmt.Sprintf("[0] %x  -", sha256.Sum256(data)), fmt.Sprintf("[1] %x  -", sha256.Sum256(nil)))
	}
}

func TestBinaryOutputIsUnchanged(t *testing.T) {
	data := append(randomBytes(4<<20), make([]byte, 200<<10)...)
	r := prepare(t, sevenHosts, "sh", "-c", "[ $PMI_RANK != 2 ] || cat data")
	check(t, os.WriteFile(r.Dir+"/data", data, 0o644))
	if r.expect(0).stdout.String() != string(data) {
		t.Error("the output differs")
	}
}

func TestNoInputLeavesItUnread(t *testing.T) {
	in, w := pipe(t)
	_, err := w.WriteString("typed ahead")
	check(t, err)
	w.Close()
	r := prepare(t, "--stdin=none", "wc", "-c")
	r.Stdin = in
	r.expect(0).expectLines("0")
	if left, _ := io.ReadAll(in); string(left) != "typed ahead" {
		t.Errorf("%q is left", left)
	}
}

func TestPromptOfALoneRankShows(t *testing.T) {
	r := prepare(t, "sh", "-c", `printf 'Name? '; read name; echo $name`)
	in, w := pipe(t)
	r.Stdin = in
	r.start()
	eventually(t, "the prompt shows", func() bool { return r.stdout.String() == "Name? " })
	_, err := w.WriteString("Ann\n")
	check(t, err)
	r.expect(0).expectLines("Name? Ann") // The input is still open.
}

func TestTerminalIsNotReadFromTheBackground(t *testing.T) {
	t.Parallel()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer master.Close()
	check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer terminal.Close()
	_, err = master.WriteString("first\nsecond\n")
	check(t, err)

	// The first job must leave the line to the shell. The second gets its own after fg.
	shell := exec.CommandContext(t.Context(), "bash", "-mc", `"$0" run sleep 0.3 & wait $!; echo status $?; read x; echo shell $x
		"$0" run sh -c 'read x; echo rank $x' & sleep 0.3; fg >/dev/null`, xnic)
	shell.Stdin, shell.Stderr = terminal, terminal
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	defer time.AfterFunc(hangTimeout, func() { master.Close() }).Stop()
	if out, err := shell.Output(); err != nil || string(out) != "status 0\nshell first\nrank second\n" {
		t.Errorf("%v, printed %q", err, out)
	}
}

func TestLinesStayWhole(t *testing.T) {
	r := prepare(t, sevenHosts, "-n", "14", "--label", "sh", "-c",
		`for i in $(seq 300); do printf "$PMI_RANK "; printf "e$PMI_RANK " >&2; echo $i; echo $i >&2; done; printf "$PMI_RANK 301"`)
	r.expect(0)
	for _, stream := range []struct {
		text, form string
		lines      int
	}{{r.stdout.String(), "[%d] %d %d\n", 301}, {r.stderr.String(), "[%d] e%d %d\n", 300}} {
		var seen [14]int
		for line := range strings.Lines(stream.text) {
			var label, rank, i int
			if _, err := fmt.Sscanf(line, stream.form, &label, &rank, &i); err != nil || label != rank || i != seen[rank]+1 {
				t.Fatalf("line %q: %v", line, err)
			}
			seen[rank]++
		}
		if got := strings.Count(stream.text, "\n"); got != 14*stream.lines {
			t.Errorf("%d lines, want %d", got, 14*stream.lines)
		}
	}
}

func TestClosedOutputEndsTheJob(t *testing.T) {
	r := prepare(t, sevenHosts, "sh", "-c", enrol+"exec yes")
	out, w := pipe(t)
	r.Stdout = w
	families := r.start().families(7)
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "y\n" {
		t.Fatalf("read %q: %v", line, err)
	}
	out.Close()
	if r.expect(141); r.stderr.String() != "" {
		t.Errorf("complained: %s", &r.stderr)
	}
	expectDead(t, families...)
}

// written returns how much a process has written.
func written(t *testing.T, pid int) (n int) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	check(t, err)
	_, err = fmt.Sscanf(string(text), "rchar: %d\nwchar: %d", new(int), &n)
	check(t, err)
	return n
}

func TestControlPassesBlockedStreams(t *testing.T) {
	t.Parallel()
	// Nobody reads the floods in either direction, yet barriers and a failure get through.
	r := prepare(t, sevenHosts, "--grace=100ms", "sh", "-c", `yes & echo $$ $! $PPID >pids.$PMI_RANK; `+awaitGo+
		`"$0" rank 1 finalize; [ $PMI_RANK = 2 ] || wait; echo last words >&2; exit 5`, self)
	zeros, err := os.Open("/dev/zero")
	check(t, err)
	defer zeros.Close()
	r.Stdin = zeros
	_, r.Stdout = pipe(t)
	families := r.start().families(7)
	time.Sleep(500 * time.Millisecond)
	for _, pid := range []int{r.Process.Pid, families[0].descendant, families[2].descendant} {
		if n := written(t, pid); n > 8<<20 {
			t.Errorf("%d bytes were taken that nobody reads", n)
		}
	}
	r.proceed()
	r.expect(5, "last words", "rank 2 on host h3", "output may be missing")
	expectDead(t, families...)
}

func TestSlowReaderLosesNothing(t *testing.T) {
	t.Parallel()
	// Lines of a page use up the credit, so the rank exits with its pipe still filled.
	r := prepare(t, "--hosts=a", "sh", "-c", enrol+`for i in $(seq 40); do printf '%4095s\n' $i; sleep 0.01; done`)
	out, w := pipe(t)
	r.Stdout = w
	rank := r.start().families(1)[0]
	w.Close()
	eventually(t, "the rank is over", func() bool { return state(rank.descendant) == 'Z' })
	if got, err := io.ReadAll(out); err != nil || len(got) != 40*4096 {
		t.Errorf("read %d bytes: %v", len(got), err)
	}
	r.expect(0)
}
