package node

import (
	"errors"
	"os"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestASocketThatAnyoneCouldHavePlacedIsNotGuarded(t *testing.T) {
	labtest.NeedRoot(t)
	t.Chdir(t.TempDir())
	for dir, mode := range map[string]os.FileMode{"closed": 0o755, "open": 0o777, "sticky": 0o777 | os.ModeSticky} {
		err := errors.Join(
			os.MkdirAll(dir+"/theirs", 0o755), os.MkdirAll(dir+"/roots", 0o755), os.Chmod(dir, mode), os.Chown(dir+"/theirs", 1, 1),
			os.WriteFile(dir+"/theirs/socket", nil, 0o600), os.WriteFile(dir+"/roots/socket", nil, 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("../sticky/theirs/socket", "closed/link"); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{
		"closed/theirs/socket": true, "sticky/roots/socket": true,
		"sticky/theirs/socket": false, "open/roots/socket": false, "closed/link": false,
	} {
		if guarded(path) != want {
			t.Errorf("guarded(%q) is %v", path, !want)
		}
	}
	t.Chdir("sticky/theirs")
	if guarded("socket") {
		t.Error("a relative path hides the folders above it")
	}
}
