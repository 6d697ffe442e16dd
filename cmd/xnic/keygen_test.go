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

func TestKeygenListsTheKeysOfAFile(t *testing.T) {
	path := keyFile(t)
	first, second := readKey(t, path), xnic.NewKey()
	check(t, os.WriteFile(path, []byte(xnic.FormatKey(first)+"\n"+xnic.FormatKey(second)), 0o600))
	want := xnic.KeyIDOf(first).String() + "\n" + xnic.KeyIDOf(second).String() + "\n"
	if got := output(t, command(t, "keygen", "--list", path), (*exec.Cmd).Run); got != want {
		t.Errorf("it printed %q, want %q", got, want)
	}
	check(t, os.WriteFile(path, nil, 0o600))
	if command(t, "keygen", "--list", path).Run() == nil {
		t.Error("an empty file has passed")
	}
}

func TestKeygenAppendsALineOfItsOwn(t *testing.T) {
	key := xnic.FormatKey(xnic.NewKey())
	for _, end := range []string{"\n", "", " # the old key"} {
		path := filepath.Join(t.TempDir(), "keys")
		check(t, os.WriteFile(path, []byte(key+end), 0o600))
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		check(t, err)
		keygen := command(t, "keygen")
		keygen.Stdout = file
		check(t, keygen.Run())
		check(t, file.Close())
		keys, err := xnic.ReadKeys(path)
		check(t, err)
		text, err := os.ReadFile(path)
		check(t, err)
		if lines := bytes.Count(text, []byte("\n")); len(keys) != 2 || lines != 2 {
			t.Errorf("a file that ended in %q now has %d keys on %d lines", end, len(keys), lines)
		}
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
