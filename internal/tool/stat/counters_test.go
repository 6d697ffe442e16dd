package stat

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/xnic-net/xnic/internal/statsock"
)

// shown returns the text and the counter metrics of an endpoint that gives this answer.
func shown(t *testing.T, answer string) (text string, counts map[string]float64) {
	s := Snapshot{Entries: []Entry{{Role: statsock.Endpoint}}}
	s.Entries[0].take([]byte(answer), time.Unix(1, 0))
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(func() []Entry { return s.Entries }))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	counts = map[string]float64{}
	for _, family := range families {
		counts[family.GetName()] = family.GetMetric()[0].GetCounter().GetValue()
	}
	return s.Text(Snapshot{}), counts
}

func TestDPDKCountersAreShown(t *testing.T) {
	text, counts := shown(t, `{"stats":{"device":{"dpdk_sent":3,"dpdk_received":4}}}`)
	if !strings.Contains(text, "DPDK 3 out, 4 in") || counts["xnic_device_dpdk_sent_total"] != 3 ||
		counts["xnic_device_dpdk_received_total"] != 4 {
		t.Errorf("the text is\n%s\nand the metrics are %v", text, counts)
	}
}

func TestKernelFallbacksAreShown(t *testing.T) {
	text, counts := shown(t, `{"stats":{"link":{"detours":2}}}`)
	if !strings.Contains(text, "2 times, only what the kernel sent") || counts["xnic_link_detours_total"] != 2 {
		t.Errorf("the text is\n%s\nand the metrics are %v", text, counts)
	}
}

func TestGSOCountersAreShown(t *testing.T) {
	text, counts := shown(t, `{"stats":{"link":{"in_trains":3,"from_trains":4,"trains_suspended":5}}}`)
	got := [3]float64{counts["xnic_link_in_trains_total"], counts["xnic_link_from_trains_total"],
		counts["xnic_link_trains_suspended_total"]}
	if !strings.Contains(text, "3 packets out, 4 in; suspended 5 times") || got != [3]float64{3, 4, 5} {
		t.Errorf("the text is\n%s\nand the metrics are %v", text, counts)
	}
}

func TestMigrationsAreShown(t *testing.T) {
	text, counts := shown(t, `{"stats":{"link":{"migrations":2}}}`)
	if !strings.Contains(text, "2 times, a connection followed") || counts["xnic_link_migrations_total"] != 2 {
		t.Errorf("the text is\n%s\nand the metrics are %v", text, counts)
	}
}

func TestCongestionIsShown(t *testing.T) {
	text, counts := shown(t, `{"stats":{"link":{"paced":1,"marked":2,"marks_received":3,"ecn_suspended":4,"late":5}}}`)
	const row = "paced 1 times; ECN marks on 2 packets out, 3 in, suspended 4 times; 5 lost packets came late"
	if !strings.Contains(text, row) || counts["xnic_link_marked_total"] != 2 {
		t.Errorf("the text is\n%s\nand the metrics are %v", text, counts)
	}
}

func TestStreamsAndCallsAreShown(t *testing.T) {
	text, counts := shown(t, `{"stats":{"sockets":{"open":1,"dialed":2,"accepted":3,"bytes_sent":4},"calls":{"served":5,"serving":6,"made":7}}}`)
	for _, row := range []string{"1 open; 2 dialed, 3 accepted, 0 refused; 4 bytes out", "5 served, 6 in progress", "7 made"} {
		if !strings.Contains(text, row) || counts["xnic_sockets_dialed_total"] != 2 || counts["xnic_calls_served_total"] != 5 {
			t.Errorf("the text is\n%s\nand the metrics are %v", text, counts)
		}
	}
}
