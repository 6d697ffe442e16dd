package hwreport

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const dirPrefix = "xnic-report."

// onPeer returns the command that runs argv on the other host.
func (s *session) onPeer(argv ...string) []string {
	login := []string{s.Login}
	if at := strings.LastIndexByte(s.Login, '@'); at >= 0 { // The launcher names a user in this way too.
		login = []string{"-l", s.Login[:at], s.Login[at+1:]}
	}
	return slices.Concat(s.RemoteShell, login, []string{lab.ExecLine(slices.Concat([]string{"env"}, s.settings, argv))})
}

func (s *session) askPeer(ctx context.Context, input io.Reader, argv ...string) (string, error) {
	var stderr strings.Builder
	cmd := s.command(ctx, s.onPeer(argv...))
	cmd.Stdin = input
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("run %s on %s: %w: %s", argv[0], s.Login, err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(output)), nil
}

// copyToPeer puts the programs in a new folder there, so that both hosts run the same build.
func (s *session) copyToPeer(ctx context.Context) error {
	dir, err := s.askPeer(ctx, nil, "mktemp", "-d", "-t", dirPrefix+"XXXXXX")
	if err != nil {
		return fmt.Errorf("%w; the login must work without a password, and --login and --rsh change it", err)
	}
	if !path.IsAbs(dir) || strings.Contains(dir, "\n") || !strings.HasPrefix(path.Base(dir), dirPrefix) {
		return fmt.Errorf("mktemp on %s answers %q: make that login print nothing of its own", s.Login, dir)
	}
	s.dir = dir
	if err := s.copyProgram(ctx, s.self, "xnic"); err != nil || s.Tests == "" {
		return err
	}
	return s.copyProgram(ctx, s.Tests, "hwtest")
}

func (s *session) copyProgram(ctx context.Context, from, name string) error {
	program, err := os.Open(from)
	if err != nil {
		return err
	}
	defer program.Close()
	_, err = s.askPeer(ctx, program, "sh", "-c", `cat >"$0" && chmod 700 "$0"`, s.dir+"/"+name)
	return err
}

func (s *session) removeFromPeer(ctx context.Context) error {
	if s.dir == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	_, err := s.askPeer(ctx, nil, "sh", "-c", `rm -f "$0/xnic" "$0/hwtest" && rmdir "$0"`, s.dir)
	return err
}
