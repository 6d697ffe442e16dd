package bpf

import (
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// waveGap is how long the holders asked so far get, before as many again are asked.
const waveGap = 20 * time.Millisecond

// A query asks holders for the program. Mostly the first answers, but any may be
// stopped, dying or an impostor, so none is waited for alone.
type query struct {
	about   attachment
	conns   []*net.UnixConn
	answers chan *Program // one for each of conns; nil if it gave nothing
	pending int
}

func askAll(holders []holder, about attachment, limit time.Duration) (*Program, error) {
	rand.Shuffle(len(holders), func(i, j int) { holders[i], holders[j] = holders[j], holders[i] })
	q := query{about: about, answers: make(chan *Program, len(holders))}
	defer q.end()
	for asked := 0; asked < len(holders); {
		wave := holders[asked:min(2*asked+1, len(holders))]
		for _, h := range wave {
			if err := q.ask(h); err != nil {
				return nil, err
			}
		}
		asked += len(wave)
		if p := q.await(waveGap); p != nil {
			return p, nil
		}
	}
	if p := q.await(limit); p != nil {
		return p, nil
	}
	return nil, errSilent
}

// ask does on the calling thread what depends on its namespace and capabilities.
// It fails only if the caller can prove nothing.
func (q *query) ask(h holder) error {
	proof, err := newProof(h)
	if err != nil {
		return explainLoad(err)
	}
	defer proof.Close()
	if conn, err := net.DialUnix(network, nil, &net.UnixAddr{Name: h.name()}); err == nil {
		_ = message{fds: []int{proof.FD()}}.send(conn) // a failure shows as an empty answer
		q.conns = append(q.conns, conn)
		q.pending++
		go func() { q.answers <- adopt(receive(conn), q.about) }()
	}
	return nil
}

// await returns the first good answer, or nil once none is pending or time is up.
func (q *query) await(limit time.Duration) *Program {
	for timeout := time.After(limit); q.pending > 0; {
		select {
		case p := <-q.answers:
			q.pending--
			if p != nil {
				return p
			}
		case <-timeout:
			return nil
		}
	}
	return nil
}

// end hangs up, and lets go of the answers that came second.
func (q *query) end() {
	for _, conn := range q.conns {
		conn.Close()
	}
	for range q.pending {
		if p := <-q.answers; p != nil {
			p.Close()
		}
	}
}

// adopt returns nil unless the kernel confirms that the message holds the program
// that is attached, its link and its maps.
func adopt(got *message, at attachment) *Program {
	defer got.discard()
	p := newProgram()
	p.mode = at.mode
	p.whyNotNative = got.text
	if p.adoptLink(got, at) != nil || p.adoptObjects(got, at) != nil {
		p.Close()
		return nil
	}
	return p
}

func (p *Program) adoptLink(got *message, at attachment) (err error) {
	p.link, err = unpack(got, linkKind, link.NewFromFD)
	if err != nil {
		return err
	}
	info, err := p.link.Info()
	if err == nil && (info.XDP() == nil || int(info.XDP().Ifindex) != at.ifindex || info.Program != at.program) {
		return errWrongMessage
	}
	return err
}

func (p *Program) adoptObjects(got *message, at attachment) (err error) {
	p.objects.XnicSteer, err = unpack(got, programKind, ebpf.NewProgramFromFD)
	if err != nil {
		return err
	}
	info, err := p.objects.XnicSteer.Info()
	if err != nil {
		return err
	}
	if id, _ := info.ID(); id != at.program {
		return errWrongMessage
	}
	used, _ := info.MapIDs()
	for _, m := range p.maps() {
		err = errors.Join(err, m.adopt(got, used))
	}
	return err
}

func (m namedMap) adopt(got *message, used []ebpf.MapID) (err error) {
	*m.field, err = unpack(got, mapKind, ebpf.NewMapFromFD)
	if err != nil {
		return err
	}
	info, err := (*m.field).Info()
	if err != nil {
		return err
	}
	if id, _ := info.ID(); info.Name != m.name || !slices.Contains(used, id) {
		return errWrongMessage
	}
	return nil
}
