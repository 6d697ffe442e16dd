package hwtest

import (
	"bytes"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	asavie "github.com/asavie/xdp"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/xdp"
)

const (
	asavieEtherType = 0x88b5
	asavieBatch     = 16
	asavieRounds    = 300 // more than a lap of every ring
)

// TestAgainstAsavie checks our AF_XDP socket against an independent implementation.
func TestAgainstAsavie(t *testing.T) {
	for _, mode := range []bpf.Mode{bpf.Native, bpf.Generic} {
		t.Run(string(mode), func(t *testing.T) {
			l, _ := labHosts(t, lab.Config{})
			hosts := l.Hosts
			ours := openOurXSK(t, hosts[0], mode)
			theirs := openAsavieXSK(t, hosts[1])
			random := rand.NewChaCha8([32]byte{})
			for range asavieRounds {
				exchangeRawFrames(t, ours, theirs, randomRawFrames(random, hosts[0], hosts[1]))
				exchangeRawFrames(t, theirs, ours, randomRawFrames(random, hosts[1], hosts[0]))
			}
			const total = asavieRounds * asavieBatch
			if stats, err := ours.Stats(); err != nil || stats != (xdp.Stats{Sent: total, Received: total}) {
				t.Errorf("our socket counts %+v, %v; want %d each way", stats, err, total)
			}
		})
	}
}

// An xskEnd is an AF_XDP socket of either implementation.
type xskEnd interface {
	send(t *testing.T, frames [][]byte)
	receive() [][]byte
}

func randomRawFrames(random *rand.ChaCha8, from, to *lab.Host) (frames [][]byte) {
	for range asavieBatch {
		body := make([]byte, 46+random.Uint64()%1455)
		_, _ = random.Read(body)
		frames = append(frames, slices.Concat(to.MAC, from.MAC, []byte{asavieEtherType >> 8, asavieEtherType & 0xff}, body))
	}
	return frames
}

func exchangeRawFrames(t *testing.T, from, to xskEnd, frames [][]byte) {
	t.Helper()
	from.send(t, frames)
	var got [][]byte
	for deadline := time.Now().Add(20 * time.Second); len(got) < len(frames) && time.Now().Before(deadline); {
		got = append(got, to.receive()...)
	}
	// A sender that changes CPU between two frames can have them overtake each other.
	slices.SortFunc(got, bytes.Compare)
	slices.SortFunc(frames, bytes.Compare)
	if !slices.EqualFunc(got, frames, bytes.Equal) {
		t.Fatalf("%T sent %d frames, and the %d that arrived differ", from, len(frames), len(got))
	}
}

type ourXSK struct{ *xdp.Socket }

func openOurXSK(t *testing.T, h *lab.Host, mode bpf.Mode) (s ourXSK) {
	labtest.Do(t, h, func() error {
		nic, err := net.InterfaceByName(h.Interface)
		if err != nil {
			return err
		}
		program, err := bpf.Attach(nic.Index, mode)
		if err != nil {
			return err
		}
		t.Cleanup(func() { program.Close() })
		s.Socket, err = xdp.Open(xdp.Config{Interface: nic.Index})
		if err != nil {
			return err
		}
		t.Cleanup(func() { s.Close() })
		return program.Steer(bpf.EtherType(asavieEtherType), bpf.Target{FD: s.FD(), MaxFrame: xdp.MaxReceive})
	})
	return s
}

func (s ourXSK) send(t *testing.T, frames [][]byte) {
	for _, frame := range frames {
		f, _ := s.Alloc()
		if err := s.Send(f, copy(s.Bytes(f), frame)); err != nil {
			t.Fatal(err)
		}
	}
	s.Flush()
}

func (s ourXSK) receive() (frames [][]byte) {
	var batch [asavieBatch]xdp.Frame
	for _, f := range batch[:s.Receive(batch[:])] {
		frames = append(frames, bytes.Clone(s.Bytes(f)))
		s.Release(f)
	}
	return frames
}

type asavieXSK struct{ *asavie.Socket }

func openAsavieXSK(t *testing.T, h *lab.Host) (s asavieXSK) {
	labtest.Do(t, h, func() error {
		nic, err := net.InterfaceByName(h.Interface)
		if err != nil {
			return err
		}
		program, err := asavie.NewProgram(1)
		if err != nil {
			return err
		}
		t.Cleanup(func() { program.Close() })
		if err := program.Attach(nic.Index); err != nil {
			return err
		}
		s.Socket, err = asavie.NewSocket(nic.Index, 0, nil)
		if err != nil {
			return err
		}
		t.Cleanup(func() { s.Close() })
		s.Fill(s.GetDescs(s.NumFreeFillSlots()))
		return program.Register(0, s.FD())
	})
	return s
}

func (s asavieXSK) send(t *testing.T, frames [][]byte) {
	s.Complete(s.NumCompleted())
	descs := s.GetDescs(len(frames))
	for i := range descs {
		descs[i].Len = uint32(copy(s.GetFrame(descs[i]), frames[i]))
	}
	if n := s.Transmit(descs); n != len(frames) {
		t.Fatalf("asavie took %d of %d frames", n, len(frames))
	}
}

// receive leaves out the kernel's own packets, since asavie's program takes everything.
func (s asavieXSK) receive() (frames [][]byte) {
	descs := s.Receive(s.NumReceived())
	for _, desc := range descs {
		if frame := s.GetFrame(desc); int(frame[12])<<8|int(frame[13]) == asavieEtherType {
			frames = append(frames, bytes.Clone(frame))
		}
	}
	s.Fill(descs)
	return frames
}
