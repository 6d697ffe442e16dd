package secret

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

const key = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"

func refusal(value string) error { return fmt.Errorf("open %q: %w", value, os.ErrNotExist) }

func TestAKeyIsHiddenInEveryForm(t *testing.T) {
	raw, _ := hex.DecodeString(key)
	for value, want := range map[string]string{
		key:                       "[hidden]",
		strings.ToUpper(key):      "[hidden]",
		"0x" + key:                "[hidden]",
		key[:32]:                  "[hidden]",
		key[:20] + "O" + key[21:]: "[hidden]",
		key[:32] + " " + key[32:]: "[hidden] [hidden]",
		"/etc/xnic/" + key:        "/etc/xnic/[hidden]",
		"KEY=" + key + " # ours":  "KEY=[hidden] # ours",

		fmt.Sprintf("% x", raw):                               "[hidden]",
		base64.StdEncoding.EncodeToString(raw):                "[hidden]",
		base64.StdEncoding.EncodeToString([]byte(key + "\n")): "[hidden]",
	} {
		err := Hide(refusal(value))
		if err.Error() != refusal(want).Error()+"; "+advice || !errors.Is(err, os.ErrNotExist) || errors.Unwrap(err) != nil {
			t.Errorf("%q gives %v", value, err)
		}
	}
}

func TestTheAdviceStaysOutOfACommand(t *testing.T) {
	err := Hide(errors.New("run this:\n  prog " + key))
	if want := "run this:\n  prog [hidden]\n" + advice; err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}

func TestOtherTextStays(t *testing.T) {
	for _, value := range []string{
		"cluster.key", "/cache/" + key[:40] + "/key", "/a/long/path/with/no/dots/in/it/that/goes/on/and/on/key",
		"2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff", "02:00:00:00:00:01", "9223372036854775807",
	} {
		err := Hide(refusal(value))
		if err.Error() != refusal(value).Error() {
			t.Errorf("%q gives %v", value, err)
		}
	}
}

func FuzzHide(f *testing.F) {
	f.Add("/etc/", "\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		err := Hide(errors.New(before + key + after))
		if strings.Contains(err.Error(), key) {
			t.Errorf("the key is in %q", err)
		}
	})
}
