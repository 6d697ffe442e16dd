package bootstrap

import (
	"bytes"
	"context"
	"encoding/base64"
	"net/netip"
	"testing"
)

func listenOn(given Assignment) (netip.AddrPort, error) {
	return netip.AddrPortFrom(given.Addr, 7400), nil
}

func TestTheStoreNeverSeesTheKey(t *testing.T) {
	store := alone{}
	ranks, err := Join(t.Context(), store, Request{}, listenOn)
	if err != nil || len(ranks.Key) != keySize {
		t.Fatalf("got a key of %d bytes, and %v", len(ranks.Key), err)
	}
	for name, value := range store {
		if bytes.Contains(value, ranks.Key) || bytes.Contains(value, []byte(base64.RawStdEncoding.EncodeToString(ranks.Key[:30]))) {
			t.Errorf("%s holds the key", name)
		}
	}
	other, _ := kem.GenerateKey()
	if _, err := unseal(other, store[key(stepKeys, 0)], nil, nil); err == nil {
		t.Error("another key pair opened the secret")
	}
}

func TestTheAddressThatAHostsNameStandsForComesFirst(t *testing.T) {
	prefixes := func(a, b string) []netip.Prefix {
		return []netip.Prefix{netip.MustParsePrefix(a), netip.MustParsePrefix(b)}
	}
	hosts := []host{{Addrs: prefixes("10.0.0.1/24", "10.1.0.1/24")}, {Name: "10.1.0.2", Addrs: prefixes("10.0.0.2/24", "10.1.0.2/24")}}
	if got := targets(t.Context(), hosts); len(got) != 2 || got[0].String() != "10.1.0.2" {
		t.Errorf("the targets are %v", got)
	}
}

// A garbler is a store that returns other bytes for its nth value.
type garbler struct {
	alone
	nth  *int
	junk []byte
}

func (g garbler) GetBytes(ctx context.Context, key string) ([]byte, error) {
	if *g.nth--; *g.nth == 0 {
		return g.junk, nil
	}
	return g.alone.GetBytes(ctx, key)
}

func FuzzGarbledStore(f *testing.F) {
	for nth := range 6 {
		f.Add(nth, []byte(`{"v":{"a":[],"h":[1,2],"k":"AA==","p":true}}`))
		f.Add(nth, []byte(`{}`))
	}
	f.Fuzz(func(t *testing.T, nth int, junk []byte) {
		ranks, err := Join(t.Context(), garbler{alone{}, &nth, junk}, Request{}, listenOn)
		if err == nil && (len(ranks.Addrs) != 1 || len(ranks.Hosts) != 1 || len(ranks.Key) != keySize) {
			t.Errorf("a job of one has the ranks %+v", ranks)
		}
	})
}
