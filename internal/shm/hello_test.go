package shm

import (
	"bytes"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
)

func FuzzHello(f *testing.F) {
	config := Config{Key: []byte("key")}
	sealed := config.seal(hello{from: netip.MustParseAddrPort("10.0.0.1:7400"), maxRecord: 1435})
	f.Add(sealed[:len(sealed)-32])
	f.Fuzz(func(t *testing.T, body []byte) {
		message := append(bytes.Clone(body), config.mac(body)...)
		if h, ok := config.open(message); ok && !bytes.Equal(config.seal(h), message) {
			t.Errorf("%x reads as %+v", message, h)
		}
		for _, other := range []Config{{Key: []byte("other")}, {Key: config.Key, Trusted: true}} {
			if _, ok := other.open(message); ok {
				t.Errorf("%+v takes it", other)
			}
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
