package apitest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
)

const keyText = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

var otherKeyText = strings.Repeat("ab", xnic.KeySize)

func keyLines(count int) (text string) {
	for i := range count {
		text += fmt.Sprintf("%064x\n", i)
	}
	return text
}

var goodKeyFiles = map[string]string{
	"two keys":         keyText + " # new\r\n\r\n" + otherKeyText,
	"the most keys":    keyText + "\n" + keyLines(xnic.MaxKeys-1),
	"plain":            keyText + "\n",
	"no final newline": keyText,
	"CRLF":             "# ours\r\n" + keyText + "\r\n\r\n",
	"CR":               "# ours\r" + keyText + "\r",
	"byte order mark":  "\ufeff" + keyText + "\r\n",
	"upper case":       strings.ToUpper(keyText),
	"comments":         "\n# old: " + strings.Repeat("ff", xnic.KeySize) + "\n\t" + keyText + " # new\n# end",
}

var badKeyFiles = map[string]struct{ text, cause string }{
	"empty":            {"", "no key"},
	"commented out":    {"# " + keyText, "no key"},
	"short":            {keyText[2:], "line 1"},
	"odd":              {keyText[1:], "line 1"},
	"long":             {"\r\n" + keyText + "00", "line 2"},
	"not hex":          {keyText[1:] + "g", "hexadecimal"},
	"split":            {keyText[:32] + "\n" + keyText[32:], "line 1"},
	"a key twice":      {keyText + "\n\n" + strings.ToUpper(keyText), "line 3 repeats the key of line 1"},
	"second cut short": {keyText + "\n" + otherKeyText[:40], "line 2"},
	"two on a line":    {keyText + " " + otherKeyText, "line 1"},
	"too many":         {keyLines(xnic.MaxKeys + 1), "line 17"},
	"UTF-16":           {"\xff\xfe" + strings.Join(strings.Split(keyText, ""), "\x00") + "\x00", "UTF-8"},
}

func keyFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestKeyFileForms(t *testing.T) {
	want := make([]byte, xnic.KeySize)
	for i := range want {
		want[i] = byte(i)
	}
	wantEqual(t, "the formatted key", xnic.FormatKey(want), keyText)
	for name, text := range goodKeyFiles {
		t.Run(name, func(t *testing.T) {
			key, err := xnic.ReadKeyFile(keyFile(t, text))
			check(t, err)
			wantBytes(t, key, want)
		})
	}
}

func TestBadKeyFiles(t *testing.T) {
	for name, file := range badKeyFiles {
		t.Run(name, func(t *testing.T) {
			path := keyFile(t, file.text)
			err := errorOf(xnic.ReadKeyFile(path))
			wantMention(t, err, path, file.cause, "xnic keygen")
			if err != nil && strings.Contains(err.Error(), keyText[16:28]) {
				t.Errorf("the error gives the key away: %v", err)
			}
		})
	}
	wantError(t, errorOf(xnic.ReadKeyFile(filepath.Join(t.TempDir(), "missing"))), os.ErrNotExist)
	wantMention(t, errorOf(xnic.ReadKeyFile(t.TempDir())), "directory")
	wantMention(t, errorOf(xnic.ReadKeyFile(keyFile(t, keyText+strings.Repeat("\n", 1<<20)))), "larger")
}

func TestAMisplacedKeyIsNotPrinted(t *testing.T) {
	outsideTable(t, "no endpoint opens", func(t *T) {
		wantHidden := func(t *T, err error) {
			t.Helper()
			wantMention(t, err, "looks like a key", "XNIC_KEY_FILE")
			if err != nil && strings.Contains(err.Error(), keyText[16:28]) {
				t.Errorf("the error gives the key away: %v", err)
			}
		}
		err := errorOf(xnic.ReadKeyFile("# ours\n" + keyText + "\n"))
		wantHidden(t, err)
		wantError(t, err, os.ErrNotExist)
		for _, variable := range []string{"XNIC_KEY_FILE", "XNIC_PROFILE", "XNIC_PROTECTION", "XNIC_PEER_TIMEOUT"} {
			t.Run(variable, func(t *T) {
				t.Setenv(variable, keyText)
				wantHidden(t, openError(xnic.Config{Addr: "127.0.0.1:0"}))
			})
		}
		_, errs := newLauncher(t, 2).join(func(rank int) xnic.Config { return []xnic.Config{{}, {Protection: keyText}}[rank] })
		wantHidden(t, errs[0])
		wantHidden(t, errs[1])
	})
}

func TestNewKeysDiffer(t *testing.T) {
	if first, second := xnic.NewKey(), xnic.NewKey(); len(first) != xnic.KeySize || bytes.Equal(first, second) {
		t.Errorf("two new keys are %x and %x", first, second)
	}
}

func FuzzParseKey(f *testing.F) {
	for _, text := range goodKeyFiles {
		f.Add(text)
	}
	for _, file := range badKeyFiles {
		f.Add(file.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path := keyFile(t, text)
		keys, err := xnic.ReadKeys(path)
		if err != nil {
			wantEqual(t, "the number of keys that come with an error", len(keys), 0)
			return
		}
		if len(keys) == 0 || len(keys) > xnic.MaxKeys {
			t.Fatalf("%q has %d keys", text, len(keys))
		}
		wantBytes(t, must(xnic.ReadKeyFile(path)), keys[0])
		rest := strings.ToLower(strings.ReplaceAll(text, "\ufeff", ""))
		for _, key := range keys {
			wantEqual(t, "the length of a key", len(key), xnic.KeySize)
			var found bool
			_, rest, found = strings.Cut(rest, xnic.FormatKey(key))
			if !found {
				t.Errorf("the key %x is not in its place in %q", key, text)
			}
		}
		more, err := xnic.ReadKeys(keyFile(t, text+"\n"+keyText))
		repeats := slices.ContainsFunc(keys, func(key []byte) bool { return xnic.FormatKey(key) == keyText })
		fits := !repeats && len(keys) < xnic.MaxKeys
		if len(text) < 60<<10 && fits != (len(more) == len(keys)+1) {
			t.Errorf("a further key after %q gives %d keys and %v", text, len(more), err)
		}
	})
}
