package call

import (
	"testing"
	"time"
)

// A readyCounter is an Owner that counts OnReady.
type readyCounter struct {
	Owner
	count int
}

func (*readyCounter) Now() time.Duration { return 0 }
func (o *readyCounter) OnReady()         { o.count++ }

// stalledSession returns a session whose long replies queue behind one that never leaves, so it needs no peer.
func stalledSession(t *testing.T, table *Table, requests uint64) *Session {
	t.Helper()
	s := table.NewSession(nil).(*Session)
	stuck := new(body)
	s.long.PushBack(&stuck.node, stuck)
	for id := range requests {
		if violation := s.onRequest(id, nil, 0, &arrival{}); violation != "" {
			t.Fatal(violation)
		}
	}
	return s
}

func TestUnsentRepliesHoldBackOnlyTheirOwnPeersRequests(t *testing.T) {
	reply := make([]byte, 2*maxInline)
	owner := new(readyCounter)
	table := new(Table)
	table.server = &Server{table: table, owner: owner, limits: Limits{Calls: 100, Bytes: 8 * len(reply)}}
	serveAll := func() (served int) {
		for r := table.server.Next(0); r != nil; r = table.server.Next(0) {
			r.Reply(OK, reply, false)
			served++
		}
		return served
	}

	greedy := stalledSession(t, table, 20)
	if served := serveAll(); served != 6 {
		t.Fatalf("%d replies wait, want three quarters of 8", served)
	}
	owner.count = 0
	greedy.onCancel(0)
	if served := serveAll(); served != 1 || owner.count != 1 {
		t.Fatalf("room for one reply gave %d notices and %d replies", owner.count, served)
	}
	stalledSession(t, table, 1)
	if served := serveAll(); served != 1 {
		t.Fatalf("%d requests were served, want the newcomer's", served)
	}
}
