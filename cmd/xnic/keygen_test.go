package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/xnic-net/xnic"
)

func keyFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "key")
	if printed := output(t, command(t, "keygen", "-o", path), (*exec.Cmd).Run); printed != "" {
		t.Errorf("keygen -o printed %q", printed)
	}
	return path
}

func readKey(t *testing.T, path string) []byte {
	key, err := xnic.ReadKeyFile(path)
	check(t, err)
	return key
}

func TestKeygenPrintsWhatAKeyFileHolds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "printed")
	check(t, os.WriteFile(path, []byte(output(t, command(t, "keygen"), (*exec.Cmd).Run)), 0o600))
	if bytes.Equal(readKey(t, path), readKey(t, keyFile(t))) {
		t.Error("two keys are the same")
	}
}

func TestKeygenGuardsItsFile(t *testing.T) {
	path := keyFile(t)
	info, err := os.Stat(path)
	check(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
	key := readKey(t, path)
	if command(t, "keygen", "-o", path).Run() == nil || !bytes.Equal(readKey(t, path), key) {
		t.Error("keygen did not refuse to overwrite a key")
	}
}
