package stat

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/internal/statsock"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const lie = `{"device":"\u001b[2J","info":{"device":"\u009b","reason":"a\nb\u202e"},"pending":-1,"waits":[{"op":"\u0007","peer_addr":"\r"},{}]}`

func wantPrintable(t *testing.T, s *Snapshot) {
	t.Helper()
	encoded, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{strings.ReplaceAll(s.Text(*s), "\n", ""), string(encoded)} {
		if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("cannot be printed: %q", text)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{lie, "null", "{", `{"stats":{"link":{"resent":3}},"waits":[null,{"tag":1,"ignore":2}]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, answer []byte) {
		s := Snapshot{Entries: []Entry{{Role: statsock.Endpoint}, {Role: statsock.Manager}}}
		for i := range s.Entries {
			s.Entries[i].take(answer, time.Unix(1, 0))
		}
		wantPrintable(t, &s)
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector(func() []Entry { return s.Entries }))
		if _, err := registry.Gather(); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzSocketTable(f *testing.F) {
	f.Add("0000: 00000002 00000000 00010000 0005 01 77 @xnic/stat/manager/4294967296/-1/0000000a/[::1]:1\n")
	f.Add("@a\nb c\n@xnic/stat/endpoint/0/3/0000000a/\x1b")
	f.Fuzz(func(t *testing.T, junk string) {
		honest := statsock.Name{Role: statsock.Endpoint, UID: 1000, Rank: 3, Addr: "[fd77::1]:7400", SharedPort: 80, Nonce: 10}
		table := fmt.Sprintf("%s\n0000: 00000002 00000000 00010000 0005 01 78 %v\n%[1]s", junk, honest)
		names := socketsIn(table)
		for name := range names {
			if !strings.Contains(table, name.String()) || printable(name.Addr) != name.Addr {
				t.Errorf("found %q", name)
			}
		}
		if !names[honest] {
			t.Error("the junk hides a name")
		}
	})
}

// testAddr is that of this process's stats sockets, and of no other's.
var testAddr = netip.MustParseAddrPort(fmt.Sprintf("[2001:db8::%x:%x]:1", os.Getpid()>>16, os.Getpid()&0xffff))

// The ranks that tell them apart.
const (
	honestRank = iota
	lyingRank
	garbledRank
	muteRank
	fullRank
)

func TestNoSocketBreaksASnapshot(t *testing.T) {
	for rank, answer := range map[int]string{honestRank: `{"pending":5}`, lyingRank: lie, garbledRank: `"` + strings.Repeat("x", 2*statsock.MaxAnswer) + `"`} {
		b, err := statsock.Serve(statsock.Endpoint, rank, testAddr, 0, func() json.RawMessage { return []byte(answer) })
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close()
	}
	listen(t, muteRank)
	fill(t, listen(t, fullRank))
	want := map[int]string{honestRank: "", lyingRank: "", garbledRank: "cannot be read", muteRank: "no answer", fullRank: "no question"}
	// Only a loaded machine needs a longer timeout than the first.
	for observer := (&Observer{Timeout: 100 * time.Millisecond, Addrs: []netip.AddrPort{testAddr}}); ; observer.Timeout *= 2 {
		s := observer.Snapshot()
		right := 0
		wantPrintable(t, &s)
		for _, e := range s.Entries {
			if trouble, ours := want[e.Rank]; ours && strings.Contains(e.Trouble, trouble) && (trouble == "") == (e.Trouble == "") {
				right++
			}
		}
		if right == len(want) {
			return
		} else if observer.Timeout > 10*time.Second {
			t.Fatalf("the snapshot is:\n%s", s.Text(Snapshot{}))
		}
	}
}

type mute struct {
	name string
	fd   int
}

func listen(t *testing.T, rank int) mute {
	name := statsock.Name{Role: statsock.Endpoint, UID: uint32(os.Geteuid()), Rank: rank, Addr: testAddr.String()}.String()
	fd, err := shm.Listen(name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	return mute{name, fd}
}

func fill(t *testing.T, m mute) {
	if err := unix.Listen(m.fd, 0); err != nil {
		t.Fatal(err)
	}
	for fd, err := shm.Connect(m.name); err == nil; fd, err = shm.Connect(m.name) {
		unix.Close(fd)
	}
}

func TestAStatsSocketAnswersNoOtherUser(t *testing.T) {
	host := labtest.New(t, lab.Config{}).Hosts[0]
	asked := 0
	labtest.Do(t, host, func() error {
		b, err := statsock.Serve(statsock.Endpoint, honestRank, netip.AddrPort{}, 0, func() Endpoint { return Endpoint{} })
		if err != nil {
			return err
		}
		defer b.Close()
		return eachSocket(ownNetwork, func(name statsock.Name) {
			for uid, want := range map[uintptr]string{0: "", 1234: "it refuses to answer; ask as its own user"} {
				q := question{Entry: Entry{key: key{name: name}}}
				setThreadUser(t, uid)
				_, err := q.connect()
				setThreadUser(t, 0)
				if !q.receive(make([]byte, statsock.MaxAnswer), time.Now().Add(time.Minute)) || q.Trouble != want ||
					(q.Endpoint == nil) != (uid != 0) {
					t.Errorf("user %d gets %+v, %v", uid, q, err)
				}
				unix.Close(q.socket)
				asked++
			}
		})
	})
	if asked != 2 {
		t.Errorf("asked %d times", asked)
	}
}

// setThreadUser changes the effective user of this thread alone, which must be locked.
func setThreadUser(t *testing.T, uid uintptr) {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uid, unchanged); errno != 0 {
		t.Error(errno)
	}
}
