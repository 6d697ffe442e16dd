//go:build linux && !portable

package apitest

import (
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/node/manager"
)

func TestKeysRotateOnASharedAddress(t *testing.T) {
	eachTransport(t, func(t *T) {
		client := t.site(0).open(t, xnic.Config{})
		first := t.site(2).open(t, xnic.Config{ReusePort: true})
		second := t.site(2).open(t, xnic.Config{ReusePort: true, Addr: first.Addr()})
		rotateUnderLoad(t, client, first, second)
	})
}

func TestAKeyThatTheManagerRefusesChangesNothing(t *testing.T) {
	outsideTable(t, aboutManagers, func(t *T) {
		m := startManager(t)
		taken := xnic.NewKey()
		open(t, m.client(xnic.Config{Key: taken, Protection: xnic.Trusted}))
		a, b := open(t, m.client(xnic.Config{})), open(t, xnic.Config{Device: xnic.DeviceUDP})
		b.peer = a.greet(b)
		wantMention(t, a.SetKeys(xnic.NewKey(), taken), "other Protection")
		transfer(a, b, 8)
		m.await(t, "the manager has only the old keys", func(s *manager.Stats) bool { return s.Keys == 2 && s.Clients == 2 })

		a.setKeys(testKey, xnic.NewKey())
		pending := a.StartRecv(xnic.AnyPeer, 1, nil)
		m.stop()
		a.fails(pending, xnic.ErrManagerLost)
		wantError(t, a.SetKeys(testKey), xnic.ErrManagerLost)
	})
}
