package devices

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/device/packet"
)

func TestParseDSCP(t *testing.T) {
	cases := map[string]packet.DSCP{
		"": 0, " ": 0, "0": 0, "63": 63, "010": 10, "0x2e": 46, " ef\r\n": 46, "Voice-Admit": 44, "le": 1, "DF": 0,
	}
	for class := range packet.DSCP(8) {
		cases[fmt.Sprint("cs", class)] = 8 * class
	}
	for class := packet.DSCP(1); class <= 4; class++ {
		for drop := packet.DSCP(1); drop <= 3; drop++ {
			cases[fmt.Sprintf("Af%d%d", class, drop)] = 8*class + 2*drop
		}
	}
	for text, want := range cases {
		got, err := ParseDSCP(text)
		if got != want || err != nil {
			t.Errorf("%q is %d (%v), want %d", text, got, err, want)
		}
	}
}

func FuzzParseDSCP(f *testing.F) {
	for _, text := range []string{"EF", "46", "0xb8", "-1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		dscp, err := ParseDSCP(text)
		if dscp > packet.MaxDSCP || err != nil && !strings.Contains(err.Error(), DSCPVariable) {
			t.Errorf("%q is %d (%v)", text, dscp, err)
		}
	})
}
