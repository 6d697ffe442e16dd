package link

import (
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// runBytes bounds a run that is received, so that its plaintext is still in the first-level cache when it is read.
const runBytes = 24 << 10

// An arrival is the run being received: packets of one lane with consecutive numbers, from one source.
// The connections of a station share one.
type arrival struct {
	header wire.Header // of the first packet
	ecn    device.ECN
	jobs   [Batch]cipherJob
	plain  []byte // for plaintext that has no place of its own
}

// collect returns the run that starts with the first datagram, whose number and body are given.
// Each packet's plaintext is set to its body. All but the last have the size of the first.
func (a *arrival) collect(datagrams []device.Datagram, number packetNumber, body []byte) []cipherJob {
	first := &datagrams[0]
	a.ecn = first.ECN
	size := len(first.Payload)
	start := a.header.Len()
	overhead := size - len(body)
	a.jobs[0].Frame = first.Payload
	a.jobs[0].Plain = body
	a.jobs[0].Number = number
	n := 1
	for room := len(a.plain) - len(body); n < min(len(datagrams), Batch) && room >= len(body); room -= len(body) {
		d := &datagrams[n]
		sameWay := d.Peer == first.Peer && d.Local == first.Local && d.RSSMiss == first.RSSMiss && d.ECN == first.ECN && d.ICMP == device.NoICMP
		if !sameWay || len(d.Payload) > size || len(d.Payload) <= overhead || !wire.Continues(first.Payload, d.Payload, n, len(body)) {
			break
		}
		job := &a.jobs[n]
		job.Frame = d.Payload
		job.Plain = d.Payload[start:][:len(d.Payload)-overhead]
		job.Number = number + uint64(n)
		n++
		if len(d.Payload) < size {
			break
		}
	}
	return a.jobs[:n]
}

// plainLen returns the size of a run's plaintext.
func plainLen(run []cipherJob) int {
	if len(run) == 0 {
		return 0
	}
	return (len(run)-1)*len(run[0].Plain) + len(run[len(run)-1].Plain)
}

// layOut has a run's plaintext go to consecutive bytes of a buffer.
func layOut(run []cipherJob, buffer []byte) {
	for i := range run {
		size := len(run[i].Plain)
		run[i].Plain = buffer[:size]
		buffer = buffer[size:]
	}
}
