package apitest

import (
	"testing"

	"github.com/xnic-net/xnic"
)

func TestWhichEagerLimitHolds(t *testing.T) {
	outsideTable(t, "nothing is sent", func(t *T) {
		for _, c := range []struct {
			variable    string
			field, want int
		}{
			{variable: " ", want: 32 << 10},
			{variable: "20000", want: 20000},
			{variable: " 64k\r\n", want: 64 << 10},
			{variable: "256 KiB", want: 256 << 10},
			{variable: "junk", field: 5000, want: 5000},
		} {
			t.Setenv("XNIC_EAGER_LIMIT", c.variable)
			wantEqual(t, "the limit for "+c.variable, open(t, xnic.Config{EagerLimit: c.field}).Info().EagerLimit, c.want)
		}
	})
}

func TestABadEagerLimitIsExplained(t *testing.T) {
	for _, text := range []string{"-1", "0", "257KiB", "1e9", "64kbit", "none"} {
		t.Setenv("XNIC_EAGER_LIMIT", text)
		err := openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey})
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "XNIC_EAGER_LIMIT", text, "256KiB")
	}
	for _, limit := range []int{-1, 256<<10 + 1} {
		err := openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey, EagerLimit: limit})
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "EagerLimit", "262144")
	}
}

func TestASendWithinARaisedEagerLimitNeedsNoReceive(t *testing.T) {
	const limit = 256 << 10
	eachTransport(t, func(t *T) {
		a, b := pairWith(t, xnic.Config{EagerLimit: limit})
		data := pattern(limit)
		check(t, a.Send(t.Context(), a.peer, 1, data))
		wantEqual(t, "eager messages", a.Stats().Messages.EagerSent, 1)
		b.expect(1, string(data))
	})
}

func TestABadMaxUnexpectedIsExplained(t *testing.T) {
	for _, text := range []string{"-1", "0", "much"} {
		t.Setenv("XNIC_MAX_UNEXPECTED", text)
		err := openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey})
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "XNIC_MAX_UNEXPECTED", text, "256MiB")
	}
}
