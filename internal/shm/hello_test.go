package shm

import (
	"bytes"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/proto/link"
)

func FuzzHello(f *testing.F) {
	var config Config
	key, other := link.Key{1}, link.Key{2}
	sealed := config.seal(hello{from: netip.MustParseAddrPort("10.0.0.1:7400"), maxRecord: 1435, key: key})
	f.Add(sealed[:len(sealed)-32])
	f.Fuzz(func(t *testing.T, body []byte) {
		message := append(bytes.Clone(body), config.mac(key, body)...)
		if h, ok := config.open(message, other, key); ok && !bytes.Equal(config.seal(h), message) {
			t.Errorf("%x reads as %+v", message, h)
		}
		if _, ok := config.open(message, other); ok {
			t.Error("another key opens it")
		}
		if _, ok := (&Config{Trusted: true}).open(message, key); ok {
			t.Error("the other protection opens it")
		}
	})
}

func TestMemoryThatCouldShrinkIsRefused(t *testing.T) {
	fd, err := unix.MemfdCreate("test", 0)
	if err != nil || unix.Ftruncate(fd, memoryBytes) != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if _, err := mapMemory(fd); err == nil {
		t.Error("it was mapped")
	}
}
