package node

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/proto/stream"
)

func FuzzParse(f *testing.F) {
	open := stream.OpenFrame(1, 2)
	b := make([]byte, 100)
	f.Add(uint8(open.Kind), b[:put(b, netip.MustParseAddrPort("192.0.2.1:7400"), open)])
	f.Fuzz(func(t *testing.T, kind uint8, b []byte) {
		var frame stream.Frame
		peer, ok := Parse(kind, b, &frame)
		if !ok {
			return
		}
		if again := make([]byte, len(b)); put(again, peer, &frame) != len(b) || !bytes.Equal(again, b) {
			t.Errorf("%x reads as %+v for %v", b, frame, peer)
		}
		if frame.Kind == stream.KindClose {
			frame.Reason() // it must not panic
		}
	})
}

func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{`{"addr":"192.0.2.1:7000","xdp":true,"device":"xdp"}`, `{"refusal":"no"}`, `{}`, `null`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if a, err := parseAnswer(text); err == nil && (a.Refusal != "" || !a.Addr.IsValid() || a.Addr.Port() == 0) {
			t.Errorf("%q is taken as %+v", text, a)
		}
	})
}
