package xdp

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/backoff"
)

// releaseDelay bounds the wait for what a closed socket held. The kernel frees its
// queue and its locked memory from a work item, usually within milliseconds.
const releaseDelay = time.Second

// unlockDelay bounds the wait for the memory alone. It is shorter, as a limit that is
// simply too low looks the same.
const unlockDelay = releaseDelay / 4

var releaseBackoff = backoff.Policy{First: time.Millisecond, Max: 32 * time.Millisecond}

// Config says where to bind a socket.
type Config struct {
	Interface int // an index, in the calling thread's network namespace
	Queue     int
	// ForceCopy skips zero-copy mode. Set it beside a program in generic mode,
	// and for a driver whose zero-copy mode is not to be trusted.
	ForceCopy bool
	// NoWait makes Open fail at once if the queue is taken, even by a socket that has
	// just been closed. It is for looking for a free queue.
	NoWait bool
	// BusyPoll asks for preferred busy polling; see [Socket.BusyPoll].
	BusyPoll bool
	// PollDriver has a socket in zero-copy mode run the driver whenever it finds no frame,
	// so that none waits for a moderated interrupt. Unlike BusyPoll it leaves the interrupts
	// on, and so needs no setting of the interface.
	PollDriver bool
	// CardRing is the size of the card's receive ring, as `ethtool -g` shows it. In zero-copy
	// mode that ring is filled from the socket's frames, so one above 1024 adds to them.
	CardRing int
	// MultiBuffer lets a driver accept zero-copy mode at an MTU whose frames need several
	// buffers, and makes one that cannot chain buffers refuse that mode. The socket still
	// handles only frames in one buffer, so the program must not redirect others to it.
	MultiBuffer bool
	// MaxFrame, if set, is the longest frame that the caller will send or receive.
	// Up to 1792 bytes, copy mode then needs only half the memory.
	MaxFrame int
}

func (cfg Config) chunkSize(mode uint16) uint32 {
	if mode == unix.XDP_COPY && cfg.MaxFrame > 0 && cfg.MaxFrame <= smallChunkSize-unix.XDP_PACKET_HEADROOM {
		return smallChunkSize
	}
	return chunkSize
}

func (cfg Config) bindFlags(mode uint16) uint16 {
	flags := mode | unix.XDP_USE_NEED_WAKEUP
	if cfg.MultiBuffer && mode == unix.XDP_ZEROCOPY {
		flags |= unix.XDP_USE_SG
	}
	return flags
}

func (cfg Config) receiveFrames(mode uint16) int {
	if mode == unix.XDP_COPY {
		return ReceiveFrames
	}
	return ReceiveFrames + max(min(cfg.CardRing, maxCardRing)-smallCardRing, 0)
}

// Memory returns how many bytes a socket locks in zero-copy mode.
func (cfg Config) Memory() int {
	return (cfg.receiveFrames(unix.XDP_ZEROCOPY) + SendFrames) * chunkSize
}

// Open binds a socket, in zero-copy mode if the driver can and else in copy mode.
// It needs CAP_NET_RAW, and CAP_IPC_LOCK or 16 MiB of RLIMIT_MEMLOCK (8 MiB in copy
// mode with a small MaxFrame, and more for a large CardRing). If the queue stays taken for a second, the error
// matches [unix.EBUSY].
func Open(cfg Config) (*Socket, error) {
	if cfg.Interface <= 0 || cfg.Queue < 0 {
		return nil, fmt.Errorf("xdp: there is no queue %d of interface %d: %w", cfg.Queue, cfg.Interface, unix.EINVAL)
	}
	if cfg.NoWait && taken(cfg) {
		return nil, &bindError{cfg, unix.EBUSY}
	}
	if cfg.ForceCopy {
		return open(cfg, unix.XDP_COPY, "copy mode was asked for")
	}
	if lacksZeroCopy(cfg.Interface) {
		return open(cfg, unix.XDP_COPY, refused(unix.EOPNOTSUPP))
	}
	// With no mode named, the kernel would fall back by itself and hide the reason.
	s, err := open(cfg, unix.XDP_ZEROCOPY, "the kernel did not confirm zero-copy mode")
	var refusal *bindError
	switch {
	case errors.As(err, &refusal) && !errors.Is(err, unix.EBUSY):
		return open(cfg, unix.XDP_COPY, refused(refusal.cause))
	case errors.Is(err, unix.ENOBUFS) && int(cfg.chunkSize(unix.XDP_COPY))*(ReceiveFrames+SendFrames) < cfg.Memory():
		return open(cfg, unix.XDP_COPY, fmt.Sprintf("zero-copy mode needs more memory: %v", err))
	}
	return s, err
}

func refused(cause error) string { return fmt.Sprintf("the driver refused zero-copy mode: %v", cause) }

func open(cfg Config, mode uint16, whyCopyMode string) (*Socket, error) {
	s := new(Socket)
	if err := s.umem.mmap(cfg.chunkSize(mode), cfg.receiveFrames(mode)); err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(explainSocket(err), s.umem.unmap())
	}
	s.fd = fd
	s.kernel = descriptor(fd)
	if err := s.setUp(cfg, mode); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if !s.zeroCopy {
		s.whyCopyMode = whyCopyMode
		s.widenCopyMode()
	}
	s.whyNoBusyPoll = "it was not asked for"
	if cfg.BusyPoll || cfg.PollDriver && s.zeroCopy {
		s.startBusyPoll(cfg.BusyPoll)
	}
	return s, nil
}

func (s *Socket) setUp(cfg Config, mode uint16) error {
	// The UMEM of a probe or a refused socket counts against the limit for a moment longer.
	register := func() error { return registerUMEM(s.fd, s.umem.frames, s.umem.size) }
	if err := releaseBackoff.Retry(time.Now().Add(unlockDelay), unix.ENOBUFS, register); err != nil {
		return explainUMEM(err, len(s.umem.frames))
	}
	if err := s.mmap(s.fd, s.umem.ringSize()); err != nil {
		return err
	}
	s.stock() // zero-copy drivers take their buffers during bind
	addr := &unix.SockaddrXDP{Flags: cfg.bindFlags(mode), Ifindex: uint32(cfg.Interface), QueueID: uint32(cfg.Queue)}
	limit := releaseDelay
	if cfg.NoWait {
		limit = 0
	}
	if err := releaseBackoff.Retry(time.Now().Add(limit), unix.EBUSY, func() error { return unix.Bind(s.fd, addr) }); err != nil {
		return &bindError{cfg, err}
	}
	options, err := unix.GetsockoptInt(s.fd, unix.SOL_XDP, unix.XDP_OPTIONS)
	if err != nil {
		return fmt.Errorf("xdp: confirm the mode: %w", err)
	}
	s.zeroCopy = options&unix.XDP_OPTIONS_ZEROCOPY != 0
	return nil
}

// stock gives the kernel every receive frame.
func (s *Socket) stock() {
	s.borrowed = int(s.umem.receiveFrames)
	for c := range s.umem.receiveFrames {
		s.recycle(c)
	}
	s.fill.Publish()
}

// widenCopyMode lets one kick send everything queued. Older kernels and lesser
// privileges refuse some of this, which costs only further kicks.
func (s *Socket) widenCopyMode() {
	_ = unix.SetsockoptInt(s.fd, unix.SOL_XDP, unix.XDP_MAX_TX_SKB_BUDGET, SendFrames)
	_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, SendFrames*chunkSize)
	_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, SendFrames*chunkSize)
}
