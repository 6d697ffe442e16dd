package sim_test

import (
	"flag"
	"runtime/debug"
	"testing"

	"github.com/xnic-net/xnic/internal/testing/sim"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 1000, "how many seeds to run")
)

const gcPercent = 200

// runSeeds plays count seeds. It returns what they covered, or nil if that cannot be judged.
func runSeeds(t *testing.T, run func(uint64, sim.Tally) error, count uint64) sim.Tally {
	// Little outlives a seed, so by default the collector would run several times in each.
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	tally, failures := sim.Tally{}, 0
	for seed := *firstSeed; seed < *firstSeed+count && failures < 3; seed++ {
		if err := run(seed, tally); err != nil {
			failures++
			t.Errorf("%v\nreplay: go test ./internal/testing/sim -run '%s$' -seed %d -seeds 1", err, t.Name(), seed)
		}
	}
	t.Log(tally)
	if *seeds < 1000 || failures > 0 {
		return nil
	}
	return tally
}

func wantEvents(t *testing.T, tally sim.Tally, events ...string) {
	t.Helper()
	for _, event := range events {
		if tally != nil && tally[event] == 0 {
			t.Errorf("no run had any %q", event)
		}
	}
}

// A service takes about as long as five of the other scenarios.
func TestServiceSeeds(t *testing.T) {
	wantEvents(t, runSeeds(t, sim.RunService, (*seeds+4)/5),
		"crowds", "server restarts", "vanished", "expired", "finished after expiry", "abandoned", "timed calls",
		"unpaid", "demoted", "revoked", "prefetched", "litter", "migrations")
}

func TestSeeds(t *testing.T) {
	wantEvents(t, runSeeds(t, sim.Run, *seeds),
		"short", "eager", "rendezvous", "early", "unpaid", "demoted", "confirmed", "revoked", "truncated", "canceled", "aborted", "abandoned", "limits",
		"resent", "forged", "repeated", "number wraps", "pauses", "partitions", "crashes", "restarts",
		"early closes", "peer lost", "peer closed", "puts", "gets", "atomics", "refused accesses",
		"steered", "shrunk", "kernel fallbacks", "migrations", "firewalls", "sent in place", "received in place",
		"queue drops", "queue marks", "paced", "late", "buffered", "ECN suspended",
	)
}

// These seeds each found a fault that the first thousand do not reach.
func TestSeedsThatOnceFailed(t *testing.T) {
	for seed, fault := range map[uint64]string{
		4901:   "a closing peer acknowledged a message that it dropped",
		5190:   "the scenario ended before the messages of a stalled peer could be received",
		17161:  "the ICMP error for a dead process ended a dial that its successor had welcomed",
		18237:  "the late ICMP error for a hello ended a dial that had been welcomed",
		27194:  "marks under heavy loss held a connection at its least rate for ever",
		44580:  "a dead process's late packet displaced its successor",
		58842:  "reordered ACKs hid that a path marks every packet",
		75612:  "path probes filled the peer's backlog ahead of each acknowledgement",
		77031:  "heavy loss on a long path left nearly a second between packets",
		82648:  "a match was undone behind a later one that had become final",
		86833:  "the simulator's firewall took a damaged hello for a GSO batch",
		211367: "the audit came while a connection was still falling back to the kernel",
		310299: "a receive that had a part of an eager message took an earlier one that was put back",
		403452: "a match was undone behind a later one that its sender had aborted",
	} {
		if err := sim.Run(seed, sim.Tally{}); err != nil {
			t.Errorf("%s: %v", fault, err)
		}
	}
}

func TestSeedReplays(t *testing.T) {
	for seed := range uint64(20) {
		first, second := sim.Tally{}, sim.Tally{}
		if sim.Run(seed, first) != nil || sim.Run(seed, second) != nil {
			continue // TestSeeds reports it
		}
		for event, n := range first {
			if second[event] != n {
				t.Errorf("seed %d: %d %s, and %d in the replay", seed, n, event, second[event])
			}
		}
	}
}
