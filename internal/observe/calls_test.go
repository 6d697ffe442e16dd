package observe

import (
	"fmt"
	"testing"
	"time"
	"unsafe"
)

func TestABucketHoldsItsBound(t *testing.T) {
	want := map[time.Duration]int{0: 0, time.Hour: Buckets}
	for bucket := range Buckets {
		want[Bound(bucket)] = bucket
		want[Bound(bucket)+1] = bucket + 1
	}
	for took, bucket := range want {
		var c Calls
		c.Add(OK, took)
		if c.Times[bucket] != 1 || c.Nanoseconds != float64(took) {
			t.Errorf("%v is not in bucket %d: %+v", took, bucket, c)
		}
	}
}

func TestNamesAreBounded(t *testing.T) {
	var m Methods
	m.Add("\xff", OK, 0)
	m.Add("unknown", UnknownMethod, 0)
	if got := m.Snapshot(); len(got) != 1 || got[OtherMethod].Times[0] != 2 {
		t.Fatalf("the counts are %v", got)
	}
	for i := range 10 * MaxMethods {
		m.Add(fmt.Sprint(i), OK, 0)
	}
	m.Add("0", OK, 0)
	got := m.Snapshot()
	if len(got) != MaxMethods || got["0"].Outcomes[OK] != 2 || got[OtherMethod].Outcomes[OK] != 9*MaxMethods+2 {
		t.Errorf("there are %d names, and the others have %v", len(got), got[OtherMethod].Outcomes)
	}
	if allocations := testing.AllocsPerRun(100, func() { m.Add("one too many", OK, 0) }); allocations != 0 {
		t.Errorf("a call of another method allocates %v times", allocations)
	}
}

func TestCountsShareNoCacheLine(t *testing.T) {
	const line = 128 // on arm64, and the pair that x86 prefetches
	var m Methods
	for i := range 16 {
		calls := m.admit(fmt.Sprint(i), OK)
		if uintptr(unsafe.Pointer(calls))%line != 0 || unsafe.Sizeof(*calls)%line != 0 {
			t.Fatalf("%d bytes are at %p", unsafe.Sizeof(*calls), calls)
		}
	}
}

// BenchmarkCountingACall does what counting adds to a call, at each end.
func BenchmarkCountingACall(b *testing.B) {
	var m Methods
	epoch := time.Now()
	b.Run("server", func(b *testing.B) {
		for b.Loop() {
			m.Add("echo", OK, 300)
		}
	})
	b.Run("client", func(b *testing.B) {
		for b.Loop() {
			start := time.Since(epoch)
			m.Add("echo", OK, time.Since(epoch)-start)
		}
	})
}
