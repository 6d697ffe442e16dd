package progress

import (
	"strings"
	"testing"
	"time"
)

func TestParseSpin(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"": 0, "auto": 0, "Always\r\n": spinAlways, "never": -1, "0": -1, "0s": -1, "50us\n": 50 * time.Microsecond,
	} {
		if got, err := ParseSpin(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"200", "1", "-1s", "yes", "5 ms"} {
		if _, err := ParseSpin(text); err == nil || !strings.Contains(err.Error(), SpinVariable) {
			t.Errorf("%q gave %v; want an error that names the variable", text, err)
		}
	}
}

func FuzzParseSpin(f *testing.F) {
	f.Add("200us")
	f.Add("2562047h")
	f.Fuzz(func(t *testing.T, text string) {
		spin, err := ParseSpin(text)
		if fixed := newSpinPolicy(spin, nil).fixed; err != nil && spin != 0 || fixed < -1 || fixed > spinAlways {
			t.Errorf("%q gave %v, %v", text, fixed, err)
		}
	})
}
