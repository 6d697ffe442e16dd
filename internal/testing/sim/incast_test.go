package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
)

// An incast is senders that stream to one port.
type incast struct {
	senders                     int
	gigabits, queueKiB, markKiB float64
	size                        int // of a message
}

func (in incast) String() string {
	return fmt.Sprintf("%d at %v Gbit/s, queue %v KiB, mark %v, size %d", in.senders, in.gigabits, in.queueKiB, in.markKiB, in.size)
}

type incastResult struct {
	goodput, fairness, resent float64
	dropped, marked           int
	meanDelay                 time.Duration
}

func (r incastResult) String() string {
	return fmt.Sprintf("goodput %.1f%%, fairness %.3f, resent %.2f%%, dropped %d, marked %d, queue %v",
		100*r.goodput, r.fairness, 100*r.resent, r.dropped, r.marked, r.meanDelay)
}

// run gives the senders the time of 40 MB to settle, or more if they are many, and measures three times as long.
func (in incast) run(t *testing.T) (r incastResult) {
	t.Helper()
	c := newCluster(t, 1+in.senders, trustedNode())
	c.GSO = true
	c.Faults.Reordering = 1
	rate := in.gigabits * 1e9 / 8
	c.Faults.Jitter = time.Duration(1000 / rate * float64(time.Second)) // No two hosts keep in step.
	port := &sim.Bottleneck{BytesPerSecond: rate, QueueBytes: in.queueKiB * 1024, MarkBytes: in.markKiB * 1024}
	c.Bottlenecks[c.nodes[0].Addr] = port
	c.connect()
	settle := max(time.Duration(max(40e6, 0.6e6*float64(in.senders))/rate*float64(time.Second)), 15*time.Millisecond)
	settle = max(settle, time.Duration(120*in.queueKiB*1024/rate*float64(time.Second))) // and of many round trips
	received := make([]int, in.senders)
	for i, n := range c.nodes[1:] {
		stream(n, c.nodes[0], in.size, max(4, 512<<10/in.size), &received[i])
		c.RunFor(settle / 4 / time.Duration(in.senders)) // Latecomers must get their share too.
	}
	c.RunFor(settle)
	clear(received)
	port.Dropped = 0
	port.Marked = 0
	for _, n := range c.nodes {
		n.Link.Stats.PacketsSent = 0
		n.Link.Stats.Resent = 0
	}
	const samples = 300
	for range samples {
		c.RunFor(3 * settle / samples)
		r.meanDelay += port.Delay(c.Now) / samples
	}
	var sum, squares, sent, resent float64
	for i, n := range c.nodes[1:] {
		sum += float64(received[i])
		squares += float64(received[i]) * float64(received[i])
		sent += float64(n.Link.Stats.PacketsSent)
		resent += float64(n.Link.Stats.Resent)
	}
	r.goodput = sum / (3 * settle).Seconds() / rate
	r.fairness = sum * sum / (float64(in.senders) * squares)
	r.resent = resent / sent
	r.dropped = port.Dropped
	r.marked = port.Marked
	t.Log(r)
	return r
}

func TestSendersShareAPortThatDrops(t *testing.T) {
	for _, in := range []incast{
		{8, 0.2, 32, 0, 128 << 10}, {8, 1, 32, 0, 128 << 10}, {8, 1, 128, 0, 128 << 10}, {8, 10, 64, 0, 128 << 10},
		{8, 10, 1024, 0, 128 << 10}, {8, 100, 256, 0, 128 << 10}, {2, 10, 256, 0, 128 << 10}, {4, 1, 4096, 0, 128 << 10},
		{32, 0.2, 32, 0, 64 << 10}, {32, 1, 64, 0, 64 << 10}, {32, 1, 64, 0, 8 << 10}, {32, 25, 128, 0, 64 << 10},
		{256, 100, 512, 0, 64 << 10},
	} {
		t.Run(in.String(), func(t *testing.T) {
			t.Parallel()
			r := in.run(t)
			if r.goodput < 0.88 || r.fairness < 0.9 || r.resent >= 0.1 {
				t.Error("want at least 88%, at least 0.9, and under 10%")
			}
		})
	}
}

func TestSendersLoseNothingAtAPortThatMarks(t *testing.T) {
	for _, in := range []incast{
		{1, 100, 512, 96, 1 << 20}, {2, 10, 256, 32, 128 << 10}, {32, 0.2, 32, 8, 64 << 10}, {32, 1, 64, 16, 64 << 10},
		{32, 1, 64, 16, 8 << 10}, {32, 25, 128, 32, 64 << 10}, {256, 100, 512, 96, 64 << 10},
	} {
		t.Run(in.String(), func(t *testing.T) {
			t.Parallel()
			r := in.run(t)
			if r.goodput < 0.88 || r.fairness < 0.9 || r.dropped > 0 || r.marked == 0 {
				t.Error("want at least 88%, at least 0.9, and marks without drops")
			}
		})
	}
}

func TestABusyPortLeavesRoomInASharedBuffer(t *testing.T) {
	const senders, rate = 64, 100e9 / 8
	c := newCluster(t, senders+3, trustedNode())
	c.GSO = true
	c.Faults.Reordering = 1
	c.Faults.Jitter = 80 * time.Nanosecond
	buffer := &sim.SharedBuffer{Bytes: 1 << 20}
	for _, n := range c.nodes[:2] {
		port := &sim.Bottleneck{BytesPerSecond: rate, QueueBytes: buffer.Bytes, MarkBytes: 96 << 10, Buffer: buffer}
		buffer.Ports = append(buffer.Ports, port)
		c.Bottlenecks[n.Addr] = port
	}
	c.connect()
	var crowd, bystander int
	stream(c.nodes[2], c.nodes[1], 1<<20, 4, &bystander)
	for _, n := range c.nodes[3:] {
		stream(n, c.nodes[0], 64<<10, 8, &crowd)
	}
	c.RunFor(5 * time.Millisecond)
	atStart := buffer.Ports[0].Dropped + buffer.Ports[1].Dropped
	crowd = 0
	bystander = 0
	const length = 15 * time.Millisecond
	c.RunFor(length)
	dropped := buffer.Ports[0].Dropped + buffer.Ports[1].Dropped - atStart
	full := rate * length.Seconds()
	t.Logf("goodput %.1f%% and %.1f%%, dropped %d at the start and %d later", 100*float64(crowd)/full, 100*float64(bystander)/full, atStart, dropped)
	if atStart == 0 || dropped > 0 || float64(min(crowd, bystander)) < 0.85*full {
		t.Error("want drops only at the start, and at least 85% at both ports")
	}
}
