package link

import (
	"slices"
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

func TestAForgedPacketCostsItsRunNoOther(t *testing.T) {
	const count = 6
	forgeries := map[string]func(packet) packet{
		"damaged": packet.damaged,
		"longer": func(p packet) packet {
			p.data = append(slices.Clone(p.data), make([]byte, 5)...)
			return p
		},
		"shorter": func(p packet) packet {
			p.data = p.data[:len(p.data)-5]
			return p
		},
	}
	for name, forge := range forgeries {
		for forged := range count {
			t.Run(name, func(t *testing.T) {
				eachLane(t, func(l *lossTest) {
					packets := l.sendLong(count)
					l.b.receive(slices.Insert(slices.Clone(packets), forged, forge(packets[forged]))...)
					want(l.T, "dropped", dropped(&l.b.Stats), 1)
					l.finish(0, 0)
				})
			})
		}
	}
}

// The verdict on such a run is Discard, which must not reach its authentic packets.
func TestAForgedPacketBeyondItsBufferSpoilsNoRun(t *testing.T) {
	w, a, b := connected(t)
	a.peer().transfer(b.peer(), 1, 3)
	packets := a.output()
	beyond := wire.Header{Lane: wire.Bulk, Transfer: 1, Offset: uint64(3 * a.peer().pieceLen())}
	b.receive(append(packets, a.peer().craft(beyond, []byte("more")).damaged())...)
	w.run(2 * ackDelay)
	b.peer().wantTransfer(1)
	want(t, "forged, and resent", [2]uint64{b.Stats.Forged, a.Stats.Resent}, [2]uint64{1, 0})
}

func TestARunIsCommittedAtOnce(t *testing.T) {
	eachLane(t, func(l *lossTest) {
		before := l.a.commits
		l.b.receive(l.sendLong(splitRun - 1)...)
		want(l.T, "commits", l.a.commits-before, 1)
		want(l.T, "runs that the sender keeps", l.a.peer().recovery.lanes[l.lane].runs.Len(), 1)
		l.finish(0, 0)
	})
}
