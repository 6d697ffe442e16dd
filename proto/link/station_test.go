package link

import (
	"reflect"
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

func TestConnectionIDsHoldTheShard(t *testing.T) {
	shard := wire.Shard{Index: 5, Bits: 3}
	_, a, b := connected(t, func(c *Config) { c.Shard = shard })
	want(t, "the initiator's shard", a.peer().id.Shard(shard.Bits), shard)
	want(t, "the responder's shard", b.peer().id.Shard(shard.Bits), shard)
	for _, bad := range []wire.Shard{{Index: 8, Bits: 3}, {Bits: wire.MaxShardBits + 1}} {
		want(t, "a shard that does not fit is valid", bad.Valid(), false)
	}
}

func TestStatsAddEachCounterToItself(t *testing.T) {
	var sum, term Stats
	fields := reflect.ValueOf(&term).Elem()
	for i := range fields.NumField() {
		fields.Field(i).SetUint(uint64(i + 1))
	}
	sum.Add(&term)
	sum.Add(&term)
	for i := range fields.NumField() {
		want(t, fields.Type().Field(i).Name, reflect.ValueOf(sum).Field(i).Uint(), uint64(2*(i+1)))
	}
}

func TestALongMessageIsCommittedAsOneBatch(t *testing.T) {
	for _, gso := range []bool{false, true} {
		eachLane(t, func(l *lossTest) {
			l.a.gso = gso
			before := l.a.commits
			l.b.receive(l.sendLong(10)...)
			want(l.T, "commits", l.a.commits-before, 1)
			l.finish(0, 0)
		})
	}
}
