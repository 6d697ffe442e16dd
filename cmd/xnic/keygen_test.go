package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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

func TestAKeyOnTheCommandLineIsNotPrinted(t *testing.T) {
	key := strings.TrimSpace(output(t, command(t, "keygen"), (*exec.Cmd).Run))
	for _, args := range [][]string{{"keygen", key}, {"node", "--iface", key}, {"run", "--hostfile", key, "true"}, {"run",
		"XNIC_KEY_FILE=" + key, "true"}} {
		out, err := command(t, args...).CombinedOutput()
		if err == nil || strings.Contains(string(out), key[20:40]) || !strings.Contains(string(out), "looks like a key") {
			t.Errorf("xnic %s: %v, printed %q", args, err, out)
		}
	}
}
