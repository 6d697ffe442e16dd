package msg

import "testing"

func fewAbandoned() Limits {
	limits := DefaultLimits()
	limits.Abandoned = 2
	limits.Discards = 4
	return limits
}

func TestOldAbandonedReceivesStillSwallowTheirReplies(t *testing.T) {
	for class, size := range classSizes {
		for name, tags := range map[string][]uint64{"a tag for each call": {1, 2, 3, 4, 5, 6}, "one tag": {6, 6, 6, 6, 6, 6}} {
			t.Run(class+"/"+name, func(t *testing.T) {
				w, server, client := twoRanks(fewAbandoned())
				for _, tag := range tags {
					client.Abandon(client.Recv(Match{Tag: tag}, nil))
				}
				if posted := client.Stats().Requests; posted != 2 {
					t.Fatalf("%d receives are posted", posted)
				}
				live := client.Recv(Match{Tag: AnyTag}, make([]byte, size))
				var replies []*Op
				for i, tag := range append(tags, 6) {
					replies = append(replies, server.Send(Envelope{Tag: tag, Data: uint64(i)}, pattern(1, size)))
				}
				w.deliverAll()
				for _, op := range append(replies, live) {
					wantResult(t, op, nil)
				}
				if live.status.Data != 6 || client.Stats().Queued != 0 || !client.matcher.discards.Empty() {
					t.Errorf("the live receive has reply %d, and the client holds %+v", live.status.Data, client.Stats())
				}
			})
		}
	}
}

func TestTheOldestAbandonedReceivesAreForgotten(t *testing.T) {
	w, server, client := twoRanks(fewAbandoned())
	const calls = 14
	for tag := range uint64(calls) {
		client.Abandon(client.Recv(Match{Tag: tag}, nil))
	}
	for tag := range uint64(calls) {
		server.Send(Envelope{Tag: tag}, nil)
	}
	w.deliverAll()
	// Two are posted, and two generations of four are counted.
	if queued := client.Stats().Queued; queued != calls-2-2*4 {
		t.Errorf("%d replies were not swallowed", queued)
	}
}

func TestAnAbandonedReceiveTakesNothingFromAnEarlierOne(t *testing.T) {
	w, server, client := twoRanks(fewAbandoned())
	earlier := client.Recv(Match{Tag: AnyTag}, nil)
	for tag := range uint64(3) {
		client.Abandon(client.Recv(Match{Tag: tag}, nil))
	}
	server.Send(Envelope{Tag: 0}, nil)
	w.deliverAll()
	wantResult(t, earlier, nil)
}
