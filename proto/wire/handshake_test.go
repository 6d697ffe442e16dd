package wire

import (
	"crypto/sha256"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	goldenToken  = "000102030405060708090a0b0c0d0e0f"
	goldenParams = "04030201 1817161514131211 01 c005 00080000" + goldenToken
)

var (
	token       = Token(unhex(goldenToken))
	goldenNoise = goldenToken + strings.Repeat("ee", 83-len(token))
	goldenHello = "03 02 a0a1a2a3a4a5a6a7 04030201" + goldenNoise

	goldenReplies = map[string]Reply{
		"04 04030201" + goldenNoise:        {Kind: KindWelcome, Conn: 0x01020304, Noise: unhex(goldenNoise)},
		"05 04030201" + goldenToken + "01": {Kind: KindRefusal, Conn: 0x01020304, Token: token, Reason: RefusedVersion},
		"05 04030201" + goldenToken + "02": {Kind: KindRefusal, Conn: 0x01020304, Token: token, Reason: RefusedKey},
		"05 04030201" + goldenToken + "03": {Kind: KindRefusal, Conn: 0x01020304, Token: token, Reason: RefusedProtection},
		"05 04030201" + goldenToken + "04": {Kind: KindRefusal, Conn: 0x01020304, Token: token, Reason: RefusedFull},
		"05 04030201" + goldenToken + "05": {Kind: KindRefusal, Conn: 0x01020304, Token: token, Reason: RefusedClosing},
		"05 04030201" + goldenToken + "06": {Kind: KindRefusal, Conn: 0x01020304, Token: token, Reason: RefusedSelf},
		"06 04030201" + goldenToken:        {Kind: KindReset, Conn: 0x01020304, Token: token},

		"07 04030201" + goldenToken + "e81c":    {Kind: KindReferral, Conn: 0x01020304, Token: token, Port: 7400},
		"07 04030201" + goldenToken + "e81c 01": {Kind: KindReferral, Conn: 0x01020304, Token: token, Port: 7400, Shared: true},
	}
)

func TestGoldenHello(t *testing.T) {
	golden := unhex(goldenHello)
	want := Hello{Version: Version, Key: KeyID(unhex("a0a1a2a3a4a5a6a7")), Conn: 0x01020304, Noise: unhex(goldenNoise)}
	wantBytes(t, append(want.AppendHeader(nil), want.Noise...), golden)
	sum := sha256.Sum256(golden[:30])
	echo := Token(sum[:])
	var got Hello
	if !got.Parse(golden) || !reflect.DeepEqual(got, want) || !got.Whole() {
		t.Errorf("parsed as %+v, want %+v", got, want)
	}
	for n := range golden {
		switch ok := got.Parse(golden[:n]); {
		case ok != (n >= helloHeaderLen+len(token)):
			t.Errorf("a quotation of %d bytes: Parse returns %v", n, ok)
		case ok && (got.Whole() || got.Echo() != echo):
			t.Errorf("a quotation of %d bytes is whole, or has the echo %x", n, got.Echo())
		}
	}
}

func TestGoldenReplies(t *testing.T) {
	for text, want := range goldenReplies {
		golden := unhex(text)
		wantBytes(t, want.Append(nil), golden)
		var got Reply
		if !got.Parse(golden) || !reflect.DeepEqual(got, want) {
			t.Errorf("%s parses as %+v, want %+v", text, got, want)
		}
		for n, longer := 0, append(slices.Clone(golden), 0); n <= len(longer); n++ {
			toManager := want.Shared && n == len(golden)-1
			if n != len(golden) && !toManager && new(Reply).Parse(longer[:n]) {
				t.Errorf("%s parses at a length of %d", text, n)
			}
		}
	}
}

func TestGoldenParams(t *testing.T) {
	want := Params{Conn: 0x01020304, Incarnation: 0x1112131415161718, Trusted: true, MaxPayload: 1472, Backlog: 2048, ResetToken: token}
	wantBytes(t, want.Append(nil), unhex(goldenParams))
	var got Params
	if !got.Parse(unhex(goldenParams)) || got != want {
		t.Errorf("parsed as %+v, want %+v", got, want)
	}
}

func TestUnworkableParams(t *testing.T) {
	for why, b := range map[string][]byte{
		"too short":       unhex(goldenParams)[:paramsLen-1],
		"too long":        unhex(goldenParams + "00"),
		"an unknown flag": unhex(strings.Replace(goldenParams, " 01 ", " 04 ", 1)),
		"tiny datagrams":  (&Params{MaxPayload: MinPayload - 1, Backlog: 1}).Append(nil),
		"no backlog":      (&Params{MaxPayload: MinPayload}).Append(nil),
	} {
		if new(Params).Parse(b) {
			t.Errorf("%s: accepted", why)
		}
	}
}

func FuzzHello(f *testing.F) {
	f.Add(unhex(goldenHello))
	f.Fuzz(func(t *testing.T, b []byte) {
		var h Hello
		if h.Parse(b) {
			again := append(h.AppendHeader(nil), h.Noise...)
			wantBytes(t, again[1:], b[1:])
			echo, sum := h.Echo(), sha256.Sum256(again[:30])
			wantBytes(t, echo[:], sum[:len(echo)])
		}
	})
}

func FuzzReply(f *testing.F) {
	for text := range goldenReplies {
		f.Add(unhex(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var r Reply
		if r.Parse(b) {
			wantBytes(t, r.Append(nil)[1:], b[1:])
		}
	})
}

func FuzzParams(f *testing.F) {
	f.Add(unhex(goldenParams))
	f.Fuzz(func(t *testing.T, b []byte) {
		var p Params
		if p.Parse(b) {
			wantBytes(t, p.Append(nil), b)
		}
	})
}
