package xnet_test

import (
	"errors"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/xnet"
)

func TestSetKeysReachesPresentAndLaterEndpoints(t *testing.T) {
	server, client := newNetworks()
	present := must(server.Listen("tcp", "127.0.0.1:0"))
	defer present.Close()
	first, second := xnic.NewKey(), xnic.NewKey()
	if err := errors.Join(server.SetKeys(first, second), client.SetKeys(second)); err != nil {
		t.Fatal(err)
	}
	for _, setKeys := range []func(...[]byte) error{server.SetKeys, xnet.SetKeys} {
		if err := setKeys(first, first); !errors.Is(err, xnic.ErrInvalid) {
			t.Errorf("a key given twice: %v", err)
		}
	}
	later := must(server.Listen("tcp", "127.0.0.1:0"))
	defer later.Close()
	for _, addr := range []string{present.Addr().String(), later.Addr().String()} {
		conn := must(client.DialContext(t.Context(), "tcp", addr)).(*xnet.Conn)
		if conn.KeyID() != xnic.KeyIDOf(second) {
			t.Errorf("the connection has the key %v", conn.KeyID())
		}
		conn.Close()
	}
}
