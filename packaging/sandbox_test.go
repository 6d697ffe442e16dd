//go:build interop

package packaging

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const dist = "../build/test-dist"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// built returns the full path of the one file from make test-dist that fits a pattern.
func built(t *testing.T, pattern string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dist, pattern))
	check(t, err)
	if len(files) != 1 {
		t.Fatalf("want one %s in %s, found %v: run make test-dist", pattern, dist, files)
	}
	path, err := filepath.Abs(files[0])
	check(t, err)
	return path
}

// A sandbox is a mount namespace whose changes to the system's folders stay in memory.
// Its /run is empty, so a package's scripts cannot reach the host's systemd.
type sandbox struct {
	t        *testing.T
	pid, dir string
	env      []string
}

const cover = `layers=$1; shift
mount -t tmpfs tmpfs "$layers"
for dir; do
	layer=$(mktemp -dp "$layers")
	mkdir "$layer/upper" "$layer/work"
	mount -t overlay overlay -o "lowerdir=$dir,upperdir=$layer/upper,workdir=$layer/work" "$dir"
done
mount -t tmpfs tmpfs /run
echo ready
exec cat`

// newSandbox covers what dpkg writes to, and any further folders.
func newSandbox(t *testing.T, folders ...string) *sandbox {
	labtest.NeedRoot(t)
	holder := exec.Command("unshare", "--mount", "--propagation=private", "sh", "-ec", cover, "sh", t.TempDir(), "/usr",
		"/var/lib/dpkg")
	holder.Args = append(holder.Args, folders...)
	holder.Stderr = t.Output()
	stdin, err := holder.StdinPipe()
	check(t, err)
	stdout, err := holder.StdoutPipe()
	check(t, err)
	check(t, holder.Start())
	t.Cleanup(func() {
		stdin.Close()
		check(t, holder.Wait())
	})
	_, err = bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	env := []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + t.TempDir()}
	return &sandbox{t: t, pid: strconv.Itoa(holder.Process.Pid), dir: t.TempDir(), env: env}
}

// sh runs a script in the sandbox's own folder, and returns what it prints.
func (s *sandbox) sh(script string, args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), "nsenter", "--mount", "--target", s.pid,
		"env", "-C", s.dir, "timeout", "300", "bash", "-eo", "pipefail", "-c", script, "bash")
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = s.env
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

func (s *sandbox) expect(script string, wants ...string) {
	s.t.Helper()
	out := s.sh(script)
	for _, want := range wants {
		if !strings.Contains(out, want) {
			s.t.Errorf("%s: want %q in\n%s", script, want, out)
		}
	}
}

// install overrides the filters by which container images leave out documentation.
func (s *sandbox) install(packages ...string) {
	s.t.Helper()
	s.sh(`dpkg --log=/dev/null --no-triggers --path-include='*' --install "$@"`, packages...)
}

func (s *sandbox) copy(from, to string) {
	text, err := os.ReadFile(from)
	check(s.t, err)
	check(s.t, os.WriteFile(filepath.Join(s.dir, to), text, 0o644))
}
