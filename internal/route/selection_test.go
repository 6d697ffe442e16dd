package route

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestParseSelection(t *testing.T) {
	got, err := ParseSelection(" ib0, 10.1.0.0/16,,fd00::7 ,\r\n")
	want := Selection{{Name: "ib0"}, {Subnet: netip.MustParsePrefix("10.1.0.0/16")}, {Subnet: netip.MustParsePrefix("fd00::7/128")}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v", got, err)
	}
	if _, err := ParseSelection("eth0,10.1.0.0/33"); err == nil || !strings.Contains(err.Error(), "10.1.0.0/33") {
		t.Errorf("a bad subnet gave %v", err)
	}
}

func FuzzParseSelection(f *testing.F) {
	f.Add("eth0, 10.0.0.0/8,::1,fe80::1%eth0")
	f.Fuzz(func(t *testing.T, text string) {
		selection, _ := ParseSelection(text)
		for _, entry := range selection {
			if entry.Subnet.IsValid() == (entry.Name != "") || !selection.Fits(entry.Name, entry.Subnet.Addr()) {
				t.Errorf("%q has the entry %v", text, entry)
			}
		}
	})
}
