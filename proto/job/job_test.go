package job

import (
	"errors"
	"testing"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/msg"
)

// A dormant channel counts the attempts to open it.
type dormant struct {
	channel.Pipe
	opened int
}

func (d *dormant) Open() { d.opened++ }

// newJob returns rank 0 of three, which also knows a peer outside the job.
func newJob() (j *Job, peers []*msg.Peer, channels []*dormant) {
	messages := msg.New(msg.DefaultLimits(), msg.Packets{}, func(msg.Event) {})
	for range 4 {
		ch := new(dormant)
		channels = append(channels, ch)
		peers = append(peers, messages.AddPeer(ch, ""))
	}
	return New(messages, 3), peers, channels
}

func recvAny(j *Job) *msg.Op { return j.messages.Recv(msg.Match{Peer: msg.AnyPeer}, nil) }

func wantFailure(t *testing.T, op *msg.Op, want error) {
	t.Helper()
	if _, err := op.Result(); !op.Done() || !errors.Is(err, want) {
		t.Errorf("the receive has the result %v, want %v", err, want)
	}
}

func TestOnlyTheLossOfARankFailsReceivesFromAnyPeer(t *testing.T) {
	j, peers, _ := newJob()
	pending := recvAny(j)
	peers[3].Down(channel.ErrNobody)
	if pending.Done() {
		t.Fatal("a peer outside the job has failed the receive")
	}
	peers[2].Down(channel.ErrNobody)
	wantFailure(t, pending, msg.ErrPeerLost)
	wantFailure(t, recvAny(j), msg.ErrPeerLost)
}

func TestAReceiveFailsOnceNoSenderIsLeft(t *testing.T) {
	j, _, channels := newJob()
	sought, other := recvAny(j), recvAny(j)
	j.PeerRetired(3)
	j.PeerRetired(1)
	if j.NoSendersLeft() || channels[2].opened != 1 || channels[3].opened != 0 {
		t.Fatal("the job must ask the last rank whether it has retired, and nobody else")
	}
	j.PeerRetired(2)
	if !j.NoSendersLeft() {
		t.Fatal("a sender seems to be left")
	}
	j.FailWithoutSenders(func(op *msg.Op) bool { return op == sought })
	wantFailure(t, sought, msg.ErrPeerClosed)
	if other.Done() {
		t.Error("a receive has failed for which the rank may still send to itself")
	}
}
