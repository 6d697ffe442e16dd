package bench

import (
	"errors"
	"hash/crc32"
	"runtime"
)

// A server is the passive end of one session.
type server struct {
	transport
	memory []byte
}

// serve obeys one client until it finishes.
func serve(t transport) error {
	s := server{transport: t}
	for last := (order{Size: 1}); last.Verb != finish; {
		t.allow(last.patience())
		o, err := get[order](t)
		if err != nil {
			return err
		}
		if err := o.validate(); err != nil {
			return errors.Join(err, put(t, answer{Refused: true}))
		}
		if err := s.obey(o); err != nil {
			return err
		}
		last = o
	}
	return nil
}

func (s *server) obey(o order) error {
	s.allow(o.patience())
	s.memory = reserve(s.memory, o.span())
	window := o.window(s.memory)
	var a answer
	switch o.Verb {
	case digest:
		a.Checksum = crc32.ChecksumIEEE(s.memory)
		clear(s.memory)
	case tally, finish:
		a.Traffic = s.traffic()
	}
	if err := put(s, a); err != nil {
		return err
	}
	switch o.Verb {
	case echo:
		return s.echo(window[0], int(o.Count))
	case absorb:
		return s.receiveStream(window, int(o.Count))
	}
	return nil
}

func (s *server) echo(message []byte, count int) error {
	for range count {
		if err := s.receive(message); err != nil {
			return err
		}
		if err := s.send(message); err != nil {
			return err
		}
	}
	return nil
}

// reserve returns size bytes, from memory if that has room. It collects garbage
// after allocating, which would otherwise happen during a measurement.
func reserve(memory []byte, size int) []byte {
	if size > cap(memory) {
		memory = make([]byte, max(size, windowBytes))
		runtime.GC()
	}
	return memory[:size]
}
