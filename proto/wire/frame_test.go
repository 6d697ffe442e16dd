package wire

import (
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const (
	goldenAck       = "80 04030201 05 0300"
	goldenBulkAck   = "c2 09000000 ff 0100 0200 0300 ffff 0400"
	goldenProbe     = "03 0201 07 0000"
	goldenReport    = "04 0201 83 02 0800"
	goldenChallenge = "05 0102030405060708"
	goldenResponse  = "06 0102030405060708"
	goldenStream    = "02 00fcffff 6869"
	goldenFeedback  = "09 07 04030201 05000000 0001 4000"
	goldenPadding   = "08 0200 0000"
)

var goldenFrames = map[string]Frames{
	"":              {},
	"01":            {Eliciting: true},
	goldenProbe:     {Probing: unhex(goldenProbe)},
	goldenReport:    {Probing: unhex(goldenReport)},
	goldenChallenge: {Path: unhex(goldenChallenge)},
	goldenResponse:  {Path: unhex(goldenResponse)},
	"01 0000 ff":    {Eliciting: true},
	goldenStream:    {Eliciting: true, Offset: 0xfffffc00, Data: []byte("hi")},
	goldenAck:       {Acks: [Lanes]Ack{Ordered: unhex(goldenAck)}},
	goldenBulkAck:   {Acks: [Lanes]Ack{Bulk: unhex(goldenBulkAck)}},
	goldenBulkAck + goldenAck + goldenFeedback + goldenPadding + goldenStream: {
		Feedback: unhex(goldenFeedback),
		Acks:     [Lanes]Ack{unhex(goldenAck), unhex(goldenBulkAck)}, Eliciting: true, Offset: 0xfffffc00, Data: []byte("hi"),
	},
}

func TestGoldenFrames(t *testing.T) {
	b := make([]byte, 16)
	wantBytes(t, AppendPing(nil), unhex("01"))
	feedback := Feedback{Epoch: 7, ECT: 0x01020304, CE: 5, Window: 256, IdleWindow: 64}
	wantBytes(t, feedback.Append(nil), unhex(goldenFeedback))
	wantBytes(t, AppendPadding(unhex("ff ffff ffff")[:0], 5), unhex(goldenPadding))
	wantBytes(t, b[:putStream(b, 0xfffffc00, []byte("hi"))], unhex(goldenStream))
	wantBytes(t, AppendAck(nil, Ordered, 0x01020304, 3, 23*time.Microsecond), unhex(goldenAck))
	wantBytes(t, AppendAck(nil, Bulk, 9, 1, time.Hour).AppendRun(2, 3).AppendRun(MaxRun, 4), unhex(goldenBulkAck))
	token := PathToken{1, 2, 3, 4, 5, 6, 7, 8}
	wantBytes(t, AppendChallenge(nil, token), unhex(goldenChallenge))
	wantBytes(t, AppendResponse(nil, token), unhex(goldenResponse))
	wantBytes(t, append(AppendProbe(nil, 0x0102, 7), 0, 0), unhex(goldenProbe))
	report := Report{Round: 0x0102, Arrived: 0x83, Direct: 2, Queues: 8}
	wantBytes(t, report.Append(nil), unhex(goldenReport))
	if got := Probing(unhex(goldenReport)).Report(); got != report {
		t.Errorf("the report reads as %+v", got)
	}
	for text, want := range goldenFrames {
		var got Frames
		if !got.Parse(unhex(text)) || !reflect.DeepEqual(got, want) {
			t.Errorf("%s parses as %+v, want %+v", text, got, want)
		}
	}
}

func TestMalformedFrames(t *testing.T) {
	for why, text := range map[string]string{
		"an unknown frame":             "07",
		"a short challenge":            "05 01020304050607",
		"a padded response":            "06 0102030405060708 00",
		"a ninth path probe":           "03 0201 08",
		"a short report":               "04 0201 83 02 08",
		"padding beyond the end":       "08 0300 0000",
		"short feedback":               goldenFeedback[:len(goldenFeedback)-2],
		"feedback before an ACK":       goldenFeedback + goldenAck,
		"padding twice":                goldenPadding + goldenPadding,
		"padding without a ping":       goldenAck + "00",
		"a stream frame without bytes": "02 00fcffff",
		"a short acknowledgement":      "80 04030201 05 03",
		"a missing run":                "81 04030201 05 0300",
		"one lane acknowledged twice":  goldenAck + goldenAck,
	} {
		if new(Frames).Parse(unhex(text)) {
			t.Errorf("%s parses", why)
		}
	}
}

func TestAckRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lane, largest := Lane(rapid.IntRange(0, Lanes-1).Draw(t, "lane")), rapid.Uint32().Draw(t, "largest")
		delay := time.Duration(rapid.Int64Range(0, int64(2*LongAckDelay)).Draw(t, "delay"))
		runs := rapid.SampledFrom([]int{1, 2, 7, MaxAckRuns}).Draw(t, "runs")
		gaps := append([]uint16{0}, rapid.SliceOfN(rapid.Uint16(), runs-1, runs-1).Draw(t, "gaps")...)
		lengths := rapid.SliceOfN(rapid.Uint16(), runs, runs).Draw(t, "lengths")
		ack := AppendAck(nil, lane, largest, lengths[0], delay)
		for i := 1; i < runs; i++ {
			ack = ack.AppendRun(gaps[i], lengths[i])
		}
		var frames Frames
		if !frames.Parse(ack) || frames.Acks[lane] == nil {
			t.Fatalf("%x does not parse for lane %d", ack, lane)
		}
		got := frames.Acks[lane]
		if got.Largest() != largest || got.Runs() != runs || got.Delay() != min(delay, LongAckDelay).Truncate(ackDelayUnit) {
			t.Fatalf("largest %d, %d runs, delay %v", got.Largest(), got.Runs(), got.Delay())
		}
		for i := range runs {
			if gap, length := got.Run(i); gap != uint64(gaps[i]) || length != uint64(lengths[i]) {
				t.Fatalf("run %d has gap %d and length %d", i, gap, length)
			}
		}
	})
}

func reencodeAck(ack Ack, lane Lane) Ack {
	_, length := ack.Run(0)
	again := AppendAck(nil, lane, ack.Largest(), uint16(length), ack.Delay())
	for i := 1; i < ack.Runs(); i++ {
		gap, length := ack.Run(i)
		again = again.AppendRun(uint16(gap), uint16(length))
	}
	return again
}

func FuzzFrames(f *testing.F) {
	for text := range goldenFrames {
		f.Add(unhex(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var frames Frames
		if !frames.Parse(b) {
			return
		}
		for lane, ack := range frames.Acks {
			if ack != nil {
				wantBytes(t, reencodeAck(ack, Lane(lane)), ack)
				b = b[len(ack):]
			}
		}
		if frames.Feedback != nil {
			feedback := frames.Feedback.Feedback()
			wantBytes(t, feedback.Append(nil), b[:FeedbackLen])
			b = b[FeedbackLen:]
		}
		if len(b) > 0 && b[0] == framePadding {
			b = b[MinPaddingLen+int(le.Uint16(b[1:])):]
		}
		if frames.Eliciting != (len(b) > len(frames.Probing)+len(frames.Path)) {
			t.Errorf("eliciting is %v, with %x after the acknowledgements", frames.Eliciting, b)
		}
		if frames.Probing != nil {
			if _, index, isProbe := frames.Probing.Probe(); isProbe && index >= RoundProbes {
				t.Errorf("path probe %d parses", index)
			} else if !isProbe {
				report := frames.Probing.Report()
				wantBytes(t, report.Append(nil), b)
			}
		}
		if frames.Path != nil && frames.Path.IsChallenge() {
			wantBytes(t, AppendChallenge(nil, frames.Path.Token()), b)
		} else if frames.Path != nil {
			wantBytes(t, AppendResponse(nil, frames.Path.Token()), b)
		}
		if frames.Data != nil {
			again := make([]byte, len(b))
			wantBytes(t, again[:putStream(again, frames.Offset, frames.Data)], b)
		}
	})
}

func putStream(b []byte, offset uint32, data []byte) int {
	PutStreamHeader(b, offset)
	return StreamHeaderLen + copy(b[StreamHeaderLen:], data)
}
