package bench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTempDirStaysRemoved(t *testing.T) {
	parent := t.TempDir()
	t.Setenv("TMPDIR", parent)
	var h Harness
	if err := h.needTempDir(); err != nil {
		t.Fatal(err)
	}
	s := h.tempDir
	session := filepath.Join(s.alias(), "session")
	if err := os.MkdirAll(session, 0o700); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(filepath.Join(s.path, "session")); err != nil {
		t.Errorf("the alias names another folder: %v", err)
	}
	s.remove()
	late := os.MkdirAll(session, 0o700)
	if left, err := os.ReadDir(parent); late == nil || err != nil || len(left) > 0 {
		t.Errorf("a late writer got %v, and %v is left: %v", late, left, err)
	}
}

func TestTempDirNamesABadParent(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	t.Setenv("TMPDIR", absent)
	if err := new(Harness).needTempDir(); err == nil || !strings.Contains(err.Error(), absent) {
		t.Errorf("the error is %v", err)
	}
}
