package nicdriver

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestTheManualRepeatsTheTable(t *testing.T) {
	manual, err := os.ReadFile("../../docs/deployment.md")
	if err != nil {
		t.Fatal(err)
	}
	for name, l := range table {
		row := regexp.MustCompile("(?m)^\\| `" + name + "` .*").FindString(string(manual))
		for _, figure := range []string{strconv.Itoa(l.MaxMTU), strconv.Itoa(l.ZeroCopyMTU), l.ZeroCopy.String(),
			l.MultiBuffer.String(), l.JumboZeroCopy.String(), l.ResetsUntil.String()} {
			if figure != "0" && figure != "0.0" && !strings.Contains(row, figure) {
				t.Errorf("the row of %s lacks %s: %q", name, figure, row)
			}
		}
	}
}

func TestResetsLink(t *testing.T) {
	for _, c := range []struct {
		driver, kernel string
		want           bool
	}{{"igc", "6.14.2-generic", true}, {"igc", "6.15.0", false}, {"ice", "7.3.0", true}, {"veth", "6.1.0", false}} {
		if got := Lookup(c.driver).ResetsLink(ParseRelease(c.kernel)); got != c.want {
			t.Errorf("%s on %s: got %v", c.driver, c.kernel, got)
		}
	}
}
