package emulator

import (
	"container/heap"
	"net"
	"sync"
	"time"
)

const (
	// poolBytes holds about half a second of full frames at 1 Gbit/s.
	poolBytes = 64 << 20

	// tick is the shortest sleep while frames keep coming. Waking for each frame would take
	// most of a core at 1 Gbit/s.
	tick = 25 * time.Microsecond
	// longestSleep only bounds a sleep that an arrival would end.
	longestSleep = time.Second
)

// Config describes a switch.
type Config struct {
	MTU   int
	Hosts []Host
}

// A Host is what one interface of the switch leads to.
type Host struct {
	MAC     net.HardwareAddr
	Ifindex int
}

type egress struct {
	*port
	ifindex int32
}

// A frame is one that the switch holds until it is due.
type frame struct {
	bytes  []byte
	to     *egress
	due    time.Duration
	serial uint64 // keeps the order of frames that are due at the same time
}

// A schedule is a heap of frames, with the one that is due first on top.
type schedule []*frame

func (s schedule) Len() int      { return len(s) }
func (s schedule) Swap(i, j int) { s[i], s[j] = s[j], s[i] }
func (s *schedule) Push(f any)   { *s = append(*s, f.(*frame)) }

func (s schedule) Less(i, j int) bool {
	if s[i].due == s[j].due {
		return s[i].serial < s[j].serial
	}
	return s[i].due < s[j].due
}

func (s *schedule) Pop() any { return pop((*[]*frame)(s)) }

func pop(stack *[]*frame) *frame {
	last := len(*stack) - 1
	f := (*stack)[last]
	*stack = (*stack)[:last]
	return f
}

// A Switch forwards frames among the interfaces of its network namespace, by their destination.
// It floods nothing, so its hosts need static neighbour entries. It lives as long as its process.
type Switch struct {
	epoch  time.Time
	socket *socket
	ports  []*egress
	byMAC  map[[6]byte]*egress

	mu       sync.Mutex // guards the ports' state and the fields below
	schedule schedule
	free     []*frame
	batch    []*frame
	serial   uint64
	missed   uint64
}

// Open returns a switch whose paths are all the zero Path.
func Open(cfg Config) (*Switch, error) {
	socket, err := openSocket(ethernetHeader + cfg.MTU)
	if err != nil {
		return nil, err
	}
	s := &Switch{epoch: time.Now(), socket: socket, byMAC: map[[6]byte]*egress{}, batch: make([]*frame, 0, sendBatch)}
	for i, host := range cfg.Hosts {
		to := &egress{port: newPort(uint64(s.epoch.UnixNano()) + uint64(i)), ifindex: int32(host.Ifindex)}
		s.ports = append(s.ports, to)
		s.byMAC[[6]byte(host.MAC)] = to
	}
	size := socket.slotBytes
	for pool := make([]byte, poolBytes); len(pool) >= size; pool = pool[size:] {
		s.free = append(s.free, &frame{bytes: pool[:0:size]})
	}
	s.schedule = make(schedule, 0, len(s.free))
	return s, nil
}

// SetPath changes the path to a host, which is an index of Config.Hosts. The path must pass Check.
func (s *Switch) SetPath(host int, path Path) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ports[host].setPath(time.Since(s.epoch), path)
}

// Counters returns those of the path to a host.
func (s *Switch) Counters(host int) Counters {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.missed += s.socket.overruns()
	counters := s.ports[host].counters
	counters.Missed = s.missed
	return counters
}

// Run forwards frames for ever.
func (s *Switch) Run() {
	for {
		s.socket.sleep(s.turn())
	}
}

// turn takes in the frames that have arrived and sends those that are due. It returns the arguments of the next sleep.
func (s *Switch) turn() (sleep time.Duration, untilArrival bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	arrived := s.receive()
	s.transmit()
	sleep = longestSleep
	if len(s.schedule) > 0 {
		sleep = s.schedule[0].due - time.Since(s.epoch)
	}
	if arrived || sleep < tick {
		return tick, false
	}
	return sleep, true
}

// receive empties the ring, and reports whether that held any frame.
func (s *Switch) receive() (arrived bool) {
	now := time.Now()
	for {
		bytes, stamp := s.socket.peek()
		if bytes == nil {
			return arrived
		}
		// The stamp is of the wall clock, which may be set, so only the frame's age is taken from it.
		s.admit(now.Sub(s.epoch)-now.Sub(stamp), bytes)
		s.socket.release()
		arrived = true
	}
}

func (s *Switch) admit(arrival time.Duration, bytes []byte) {
	to := s.byMAC[[6]byte(bytes)] // A veth carries nothing shorter than an Ethernet header.
	if to == nil {
		return
	}
	if len(s.free) == 0 {
		s.missed++
		return
	}
	v := to.admit(arrival, len(bytes), ecnCapable(bytes))
	if v.drop {
		return
	}
	s.serial++
	f := pop(&s.free)
	*f = frame{bytes: append(f.bytes[:0], bytes...), to: to, due: v.due, serial: s.serial}
	if v.mark {
		markCE(f.bytes)
	}
	heap.Push(&s.schedule, f)
}

// transmit sends the frames that are due.
func (s *Switch) transmit() {
	start := time.Since(s.epoch)
	for s.isDue(start) {
		now := time.Since(s.epoch)
		s.batch = s.batch[:0]
		for len(s.batch) < sendBatch && s.isDue(now) {
			s.batch = append(s.batch, heap.Pop(&s.schedule).(*frame))
		}
		s.send(now, s.batch)
		s.free = append(s.free, s.batch...)
	}
}

func (s *Switch) isDue(now time.Duration) bool {
	return len(s.schedule) > 0 && s.schedule[0].due <= now
}

func (s *Switch) send(now time.Duration, frames []*frame) {
	for len(frames) > 0 {
		sent := s.socket.send(frames)
		for _, f := range frames[:sent] {
			f.to.counters.Delivered++
			f.to.counters.Lateness += now - f.due
		}
		if sent == 0 {
			s.missed++
		}
		frames = frames[max(sent, 1):]
	}
}
