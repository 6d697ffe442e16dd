package address

import (
	"errors"
	"testing"

	"github.com/xnic-net/xnic/proto/msg"
)

func TestEachHostFindsItsDPDKAddress(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.1":                     "10.0.0.1",
		" fd00::1\r\n":                 "fd00::1",
		"a=10.0.0.1,b=10.0.0.2":        "10.0.0.2",
		"A=10.0.0.1,\r\nB=10.0.0.2\n":  "10.0.0.2",
		"b=10.0.0.2 b.example=fd00::2": "fd00::2",
		"":                             "",
		"a=10.0.0.1":                   "",
		"10.0.0.1,10.0.0.2":            "",
		"b=10.0.0.1,b=10.0.0.2":        "",
		"b=10.0.0.2:7400":              "",
	} {
		addr, err := ofHost(text, "b.example", "b")
		if want == "" && !errors.Is(err, msg.ErrInvalid) || want != "" && (err != nil || addr.String() != want) {
			t.Errorf("%q gives %v and %v; want %q", text, addr, err, want)
		}
	}
}

func FuzzDPDKAddress(f *testing.F) {
	f.Add("a=10.0.0.1, b=fd00::2")
	f.Fuzz(func(t *testing.T, text string) {
		if addr, err := ofHost(text, "b"); addr.IsValid() == (err != nil) {
			t.Errorf("it gives %v and %v", addr, err)
		}
	})
}
