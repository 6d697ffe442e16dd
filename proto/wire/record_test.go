package wire

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

type words = [MaxWords]uint64

const one, two, three = " 0100000000000000 ", " 0200000000000000 ", " 0300000000000000 "

var (
	hi = []byte("hi")

	goldenRecords = map[string]Record{
		"01 0a00" + one + "6869":       {Kind: RecordShort, Words: words{1}, Payload: hi},
		"02 1200" + one + two + "6869": {Kind: RecordEager, Words: words{1, 2}, Payload: hi},
		"03 0200 6869":                 {Kind: RecordMore, Payload: hi},
		"04 1800" + one + two + three:  {Kind: RecordAnnounce, Words: words{1, 2, 3}},
		"05 1800" + one + two + three:  {Kind: RecordGrant, Words: words{1, 2, 3}},
		"06 0a00" + one + "6869":       {Kind: RecordPayload, Words: words{1}, Payload: hi},
		"07 0a00" + one + "6869":       {Kind: RecordPush, Words: words{1}, Payload: hi},
		"08 0800" + one:                {Kind: RecordDone, Words: words{1}},
		"09 1000" + one + two:          {Kind: RecordAbort, Words: words{1, ReasonLimit}},
		"0a 1000" + one + one:          {Kind: RecordWithdraw, Words: words{1, ReasonCanceled}},
		"0b 1000" + one + two:          {Kind: RecordOpen, Words: words{1, 2}},
		"0c 1800" + two + one + two:    {Kind: RecordCredit, Words: words{2, 1, 2}},
		"0d 0800" + one:                {Kind: RecordWant, Words: words{1}},
		"0e 0000":                      {Kind: RecordRecall},
		"0f 0800" + one:                {Kind: RecordReturn, Words: words{1}},
		"10 0800" + one:                {Kind: RecordFlush, Words: words{1}},
		"11 1000" + one + two:          {Kind: RecordFlushed, Words: words{1, 2}},
		"19 0800" + one:                {Kind: RecordUnpaid, Words: words{1}},
		"12 1800" + one + three + two:  {Kind: RecordBye, Words: words{1, ReasonClosed, 2}},

		"13 2a00" + one + two + three + one + two + "6869": {Kind: RecordPut, Words: words{1, 2, 3, 1, 2}, Payload: hi},
		"14 2800" + one + two + three + one + two:          {Kind: RecordGet, Words: words{1, 2, 3, 1, 2}},
		"15 2800" + one + two + three + one + two:          {Kind: RecordFetchAdd, Words: words{1, 2, 3, 1, 2}},
		"16 3000" + one + two + three + one + two + three:  {Kind: RecordSwap, Words: words{1, 2, 3, 1, 2, 3}},
		"17 1200" + one + two + "6869":                     {Kind: RecordResult, Words: words{1, 2}, Payload: hi},
		"1a 0800" + one:                                    {Kind: RecordLeave, Words: words{1}},
		"1b 0000":                                          {Kind: RecordInvite},
		"1c 0000":                                          {Kind: RecordEarly},
		"1d 0800" + one:                                    {Kind: RecordDecline, Words: words{1}},
		"18 0000":                                          {Kind: RecordRetire},

		"1e 0000":                                    {Kind: RecordKnock},
		"1f 0800" + one:                              {Kind: RecordBacklog, Words: words{1}},
		"20 0800" + one:                              {Kind: RecordConnect, Words: words{1}},
		"21 0a00" + one + "6869":                     {Kind: RecordData, Words: words{1}, Payload: hi},
		"22 1800" + one + two + three:                {Kind: RecordChunk, Words: words{1, 2, 3}},
		"23 1000" + one + two:                        {Kind: RecordWindow, Words: words{1, 2}},
		"24 0800" + one:                              {Kind: RecordBlocked, Words: words{1}},
		"25 1000" + one + two:                        {Kind: RecordShut, Words: words{1, 2}},
		"26 2200" + one + two + three + one + "6869": {Kind: RecordRequest, Words: words{1, 2, 3, 1}, Payload: hi},
		"27 2200" + one + two + three + one + "6869": {Kind: RecordReply, Words: words{1, 2, 3, 1}, Payload: hi},
		"28 0200 6869":                               {Kind: RecordPart, Payload: hi},
		"29 0800" + one:                              {Kind: RecordCancel, Words: words{1}},

		"2a 0000":                     {Kind: RecordSupersede},
		"2b 1800" + one + two + three: {Kind: RecordOffer, Words: words{1, 2, 3}},
		"2c 2a00" + one + two + three + one + two + "6869": {Kind: RecordAtomic, Words: words{1, 2, 3, 1, 2}, Payload: hi},

		"41 1400 06000000 0700000000000000" + one: {Kind: RecordShort, Space: 6, Data: 7, Words: words{1}},
		"41 1600 06000000 0700000000000000" + one + "6869": {
			Kind: RecordShort, Space: 6, Data: 7, Words: words{1}, Payload: hi,
		},
	}
)

func encodeRecord(r *Record) []byte {
	b := make([]byte, r.HeadLen()+len(r.Payload))
	return b[:r.Put(b)]
}

// parsesAs reports whether b starts with the record want, of that size.
func parsesAs(b []byte, want Record, size int) bool {
	got := Record{Space: 9, Data: 9}
	n, ok := got.Parse(b)
	got.Payload, want.Payload = append([]byte{}, got.Payload...), append([]byte{}, want.Payload...)
	return ok && n == size && reflect.DeepEqual(got, want)
}

func TestGoldenRecords(t *testing.T) {
	kinds := map[RecordKind]bool{}
	for text, want := range goldenRecords {
		golden := unhex(text)
		kinds[want.Kind] = true
		wantBytes(t, encodeRecord(&want), golden)
		if !parsesAs(unhex(text+"ffff"), want, len(golden)) {
			t.Errorf("%s does not parse as %+v", text, want)
		}
		for n := range golden {
			if size, ok := new(Record).Parse(golden[:n]); size != 0 || !ok {
				t.Errorf("the first %d bytes of %s give %d, %v; want a wait for more", n, text, size, ok)
			}
		}
	}
	if len(kinds) != int(recordKinds)-1 {
		t.Errorf("golden bytes for %d kinds of %d", len(kinds), recordKinds-1)
	}
}

func TestMalformedRecords(t *testing.T) {
	for why, text := range map[string]string{
		"kind zero":                     "00 0000",
		"an unknown kind":               "3f 0000",
		"a missing word":                "04 1000" + one + two,
		"a missing context":             "41 0800" + one,
		"missing endpoints":             "8e 0000",
		"a payload where none may come": "08 0900" + one + "00",
	} {
		if _, ok := new(Record).Parse(unhex(text)); ok {
			t.Errorf("a record with %s parses", why)
		}
	}
}

func TestShortOverheadIsTheLongestHeadOfAStationsOwnEndpoint(t *testing.T) {
	if r := (Record{Kind: RecordShort, Space: 1, Data: 1}); r.HeadLen() != ShortOverhead {
		t.Errorf("the head has %d bytes, and ShortOverhead is %d", r.HeadLen(), ShortOverhead)
	}
}

func TestRecordRoundTrip(t *testing.T) {
	field := rapid.OneOf(rapid.Just(uint32(0)), rapid.Uint32())
	rapid.Check(t, func(t *rapid.T) {
		r := Record{
			Kind:  RecordKind(rapid.IntRange(1, int(recordKinds)-1).Draw(t, "kind")),
			Space: field.Draw(t, "space"), Data: uint64(field.Draw(t, "data")) * 0x10000001,
		}
		for i := range layouts[r.Kind].words {
			r.Words[i] = rapid.Uint64().Draw(t, "word")
		}
		if layouts[r.Kind].payload {
			r.Payload = rapid.SliceOfN(rapid.Byte(), 0, 600).Draw(t, "payload")
		}
		if b := encodeRecord(&r); !parsesAs(b, r, r.HeadLen()+len(r.Payload)) {
			t.Fatalf("%x does not parse as %+v", b, r)
		}
	})
}

func FuzzRecord(f *testing.F) {
	for text := range goldenRecords {
		f.Add(unhex(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var r Record
		size, _ := r.Parse(b)
		if size == 0 {
			return
		}
		// Optional fields that were present but zero are left out the second time.
		if again := encodeRecord(&r); size > len(b) || len(again) > size || !parsesAs(again, r, len(again)) {
			t.Errorf("%x parses as %+v of size %d, which encodes as %x", b, r, size, again)
		}
	})
}
