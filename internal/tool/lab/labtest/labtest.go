// Package labtest gives tests a lab.
package labtest

import (
	"os"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// NeedRoot skips the test without privileges. Where CI is set in the environment
// it fails instead, so that a run cannot pass by testing nothing.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() == 0 {
		return
	}
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs root, and CI is set")
	}
	t.Skip("this test needs root: run make test")
}

// New builds a lab that closes when the test ends. It implies NeedRoot.
func New(t testing.TB, cfg lab.Config) *lab.Lab {
	t.Helper()
	NeedRoot(t)
	l, err := lab.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

// Do calls f inside the host, and ends the test if that fails.
func Do(t testing.TB, h *lab.Host, f func() error) {
	t.Helper()
	if err := h.Do(f); err != nil {
		t.Fatal(err)
	}
}
