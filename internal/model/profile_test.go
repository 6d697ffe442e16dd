package model

import (
	"math"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/xnic-net/xnic/proto/coll/plan"
)

func version1(t testing.TB) (string, *Profile) {
	text, err := os.ReadFile("testdata/version1.json")
	if err != nil {
		t.Fatal(err)
	}
	p, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return string(text), p
}

func TestVersion1IsRead(t *testing.T) {
	_, p := version1(t)
	if n := p.Network; p.EagerLimit != 65536 || p.Copy != 0.1 || n.LogGP != (LogGP{5000, 1000, 900, 1100, 0.8}) ||
		n.OneWay.At(65536) != 72436 || n.OneWay.At(65547) != 90008 || n.Exchange.At(4) != 7005 || p.SharedMemory.Gap != 60 {
		t.Errorf("read %+v with %+v", p, n)
	}
}

var anyNumber = regexp.MustCompile(`: [\d.]+`)

func TestNullIsNoNumber(t *testing.T) {
	text, _ := version1(t)
	for _, at := range anyNumber.FindAllStringIndex(text, -1) {
		field := text[strings.LastIndex(text[:at[0]-1], `"`)+1 : at[0]-1]
		_, err := Parse([]byte(text[:at[0]] + ": null" + text[at[1]:]))
		if err == nil || !strings.Contains(err.Error(), field+": found null") {
			t.Errorf("null for %s gives %v", field, err)
		}
	}
}

func TestANullPathIsAMissingOne(t *testing.T) {
	text, want := version1(t)
	want.Network = nil
	got, err := Parse([]byte(strings.Replace(text, `"network":`, `"network": null, "old":`, 1)))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAFileAsUsersSaveIt(t *testing.T) {
	text, want := version1(t)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{
		"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n\r\n"), strings.TrimSpace(text), wide, strings.Replace(text, "{", `{"later": [1, null], "unknown": null,`, 1),
		anyNumber.ReplaceAllStringFunc(text, func(n string) string { return n + "e0" }),
		strings.NewReplacer(`"version": 1`, `"version": 1.0`, "65536", "6.5536E+4", "65537", "65537.00").Replace(text),
	} {
		if got, err := Parse([]byte(saved)); !reflect.DeepEqual(got, want) {
			t.Errorf("%.20q gives %+v, %v", saved, got, err)
		}
	}
}

func TestAFaultIsNamed(t *testing.T) {
	text, _ := version1(t)
	for _, c := range []struct{ old, new, want string }{
		{text, `{"format": "xnic-profile", "version": 2, "network": 7}`, "upgrade xnic"},
		{text, `{"format": "xnic-profile", "version": 1, "eager_limit": 1}`, "needs network"},
		{text, "", "no profile"},
		{text, "{}", `"format"`},
		{`"version"`, `// mine`, "line 3"},
		{"65536", "1000000", "eager_limit"},
		{"65536", "65536.5", "eager_limit: found 65536.5 where a whole number belongs"},
		{"1100", `"1100"`, `network.gap_ns: found "1100" where a number belongs`},
		{`"exchange": [`, `"exchange": [null, `, "network.exchange: found null"},
		{"65537", "0", "network: one_way: from_bytes"},
		{"1.25", "-1", "exchange, piece 1: ns_per_byte"},
		{"1100", "1e300", "gap_ns"},
		{`"exchange"`, `"exchenge"`, "exchange has 0 pieces"},
		{"{", strings.Repeat(" ", MaxFileSize) + "{", "at most"},
	} {
		if _, err := Parse([]byte(strings.Replace(text, c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	text, _ := version1(f)
	f.Add([]byte(text))
	shape := Blocks(5, 2)
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := Parse(text)
		if err != nil {
			return
		}
		saved, _ := p.Text()
		if again, err := Parse(saved); !reflect.DeepEqual(again, p) {
			t.Errorf("%+v comes back as %+v, %v", p, again, err)
		}
		if pricer := NewPricer(p, shape); pricer != nil {
			if price := pricer.Price(plan.Allreduce, plan.Method{Algorithm: plan.Ring}, 1<<30); !(price >= 0) || math.IsInf(price, 0) {
				t.Errorf("the price is %v", price)
			}
		}
	})
}
