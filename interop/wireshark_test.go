//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/pcapgo"

	api "github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/proto/wire"
)

// A dissection holds the values of each field, in all packets of a capture.
type dissection map[string][]string

var dissected = []string{
	"_ws.lua.error", "_ws.malformed", "xnic.malformed", "frame.number", "ip.checksum.status", "udp.checksum.status",
	"xnic.kind", "xnic.via_kernel", "xnic.number", "xnic.sealed", "xnic.frame", "xnic.stream.repeat", "xnic.offset",
	"xnic.record", "xnic.record.tag", "xnic.record.size", "xnic.record.side_data", "xnic.record.payload", "xnic.trunk", "xnic.trunk.size",
}

// dissect runs tshark in two passes, and not as root, for whom it runs no Lua.
func dissect(t *testing.T, capture []byte) dissection {
	t.Helper()
	dir, err := os.MkdirTemp("", "tshark")
	check(t, err)
	defer os.RemoveAll(dir)
	script, err := os.ReadFile("../deploy/xnic.lua")
	check(t, err)
	check(t, os.Chmod(dir, 0o755))
	for name, content := range map[string][]byte{"xnic.lua": script, "in.pcap": capture} {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
		check(t, os.Chmod(filepath.Join(dir, name), 0o644))
	}
	args := strings.Fields("-n -2 -X lua_script:xnic.lua -r in.pcap -T json " +
		"-o udp.try_heuristic_first:TRUE -o udp.check_checksum:TRUE -o ip.check_checksum:TRUE")
	for _, field := range dissected {
		args = append(args, "-e", field)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), need(t, "tshark"), args...)
	cmd.Dir = dir
	cmd.Env = []string{"HOME=" + dir}
	cmd.Stderr = &stderr
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	out, err := cmd.Output()
	if err != nil || strings.Contains(stderr.String(), "Lua") {
		t.Fatalf("tshark: %v\n%s", err, &stderr)
	}
	var packets []struct {
		Source struct{ Layers dissection } `json:"_source"`
	}
	check(t, json.Unmarshal(out, &packets))
	all := dissection{}
	for _, packet := range packets {
		for field, values := range packet.Source.Layers {
			all[field] = append(all[field], values...)
		}
	}
	all.wantNone(t, "_ws.lua.error")
	return all
}

func (d dissection) want(t *testing.T, field string, values ...string) {
	t.Helper()
	for _, value := range values {
		if !slices.Contains(d[field], value) {
			t.Errorf("no %s is %.40s among %.40q", field, value, d[field])
		}
	}
}

func (d dissection) wantNone(t *testing.T, fields ...string) {
	t.Helper()
	for _, field := range fields {
		if len(d[field]) > 0 {
			t.Errorf("%d have %s: %.100q", len(d[field]), field, d[field][0])
		}
	}
}

// wantWhole checks that every packet is sound, and has been taken for xnic's.
func (d dissection) wantWhole(t *testing.T) {
	t.Helper()
	d.wantNone(t, "_ws.malformed", "xnic.malformed")
	if len(d["xnic.kind"]) != len(d["frame.number"]) {
		t.Errorf("%d of %d packets were decoded", len(d["xnic.kind"]), len(d["frame.number"]))
	}
	if sums := slices.Compact(append(d["udp.checksum.status"], d["ip.checksum.status"]...)); !slices.Equal(sums, []string{"1"}) {
		t.Errorf("the checksums' states are %q, want all good", sums)
	}
	d.want(t, "xnic.kind", "1", "3", "4")
	d.want(t, "xnic.number", "4294967280")
}

// The messages of converse, by tag: short, eager and rendezvous.
var conversation = map[uint64][]byte{101: []byte("a short one"), 102: bytes.Repeat([]byte("eager"), 2000), 103: make([]byte, 100_000)}

// converse sends the conversation from the first host to the second, and returns the
// sender's capture and counters.
func converse(t *testing.T, l *lab.Lab, configs [2]api.Config) ([]byte, api.Stats) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	var ends [2]*api.Endpoint
	key := api.NewKey()
	for i, config := range configs {
		config.Key = key
		config.CaptureDir = t.TempDir()
		config.Addr = netip.AddrPortFrom(l.Hosts[i].Addr, 0).String()
		labtest.Do(t, l.Hosts[i], func() (err error) { ends[i], err = api.Open(config); return err })
		defer ends[i].Close()
	}
	peer, err := ends[0].Connect(ctx, ends[1].Addr())
	check(t, err)
	for tag, data := range conversation {
		to := api.Envelope{Peer: peer, Tag: tag, Data: (tag - 101) << 32} // the short one has no context
		check(t, api.WaitAll(ctx, ends[1].StartRecv(api.AnyPeer, tag, make([]byte, len(data))), ends[0].StartSendTo(to, data)))
	}
	check(t, ends[0].Close())
	capture, err := os.ReadFile(ends[0].Info().Capture)
	check(t, err)
	return capture, ends[0].Stats()
}

func (d dissection) wantConversation(t *testing.T) {
	t.Helper()
	if tags := slices.Sorted(slices.Values(d["xnic.record.tag"])); !slices.Equal(tags, []string{"101", "102", "103"}) {
		t.Errorf("the tags are %q, want each once", tags)
	}
	d.want(t, "xnic.record", "1", "2", "4", "5", "8", "11", "18")
	d.want(t, "xnic.record.size", "10000", "100000")
	d.want(t, "xnic.record.side_data", "4294967296", "8589934592")
	d.want(t, "xnic.offset", "0")
	payloads := strings.Join(d["xnic.record.payload"], "")
	for _, tag := range []uint64{101, 102} {
		if !strings.Contains(payloads, hex.EncodeToString(conversation[tag])) {
			t.Errorf("the payload with tag %d is missing", tag)
		}
	}
	d.wantNone(t, "xnic.sealed")
}

// rewrite returns a capture with other packets.
func rewrite(t *testing.T, capture []byte, change func([][]byte) [][]byte) []byte {
	t.Helper()
	reader, err := pcapgo.NewReader(bytes.NewReader(capture))
	check(t, err)
	var packets [][]byte
	for packet, _, err := reader.ReadPacketData(); err == nil; packet, _, err = reader.ReadPacketData() {
		packets = append(packets, packet)
	}
	var out bytes.Buffer
	writer := pcapgo.NewWriter(&out)
	check(t, writer.WriteFileHeader(reader.Snaplen(), reader.LinkType()))
	for _, packet := range change(packets) {
		check(t, writer.WritePacket(gopacket.CaptureInfo{CaptureLength: len(packet), Length: len(packet)}, packet))
	}
	return out.Bytes()
}

// Places in a packet of IPv4.
const sourceAt, payloadAt = 12, 28

// afterHandshake returns how many packets it takes until each end has sent an ordered one.
func afterHandshake(packets [][]byte) (n int) {
	for senders := map[[4]byte]bool{}; len(senders) < 2; n++ {
		if wire.KindOf(packets[n][payloadAt:]) == wire.KindOrdered {
			senders[[4]byte(packets[n][sourceAt:])] = true
		}
	}
	return n
}

// damage replaces each packet of a capture by copies in which one byte is wrong.
func damage(packets [][]byte) (damaged [][]byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, packet := range packets {
		for range 10 {
			wrong := slices.Clone(packet)
			wrong[payloadAt+random.IntN(min(len(wrong)-payloadAt, 48))] = byte(random.Uint32() >> random.IntN(32))
			damaged = append(damaged, wrong)
		}
	}
	return append(packets[:1:1], damaged...)
}

func TestWiresharkDecodesTrustedRecordsFromXDP(t *testing.T) {
	config := api.Config{Device: api.DeviceXDP, Protection: api.Trusted}
	capture, stats := converse(t, labtest.New(t, lab.Config{}), [2]api.Config{config, config})
	if stats.Device.XDPSent == 0 || stats.Device.XDPReceived == 0 {
		t.Fatalf("AF_XDP did not carry it: %+v", stats.Device)
	}
	d := dissect(t, capture)
	d.wantWhole(t)
	d.wantConversation(t)
	d.want(t, "xnic.via_kernel", "0", "1")
	if packets := uint64(len(d["xnic.number"])); packets < stats.Link.PacketsSent+stats.Link.PacketsReceived {
		t.Errorf("the capture has %d packets, and the counters are %+v", packets, stats.Link)
	}

	d = dissect(t, rewrite(t, capture, func(packets [][]byte) [][]byte {
		slices.Reverse(packets[afterHandshake(packets):])
		return append(packets, packets...)
	}))
	d.wantConversation(t)
	d.want(t, "xnic.stream.repeat", "1")

	d = dissect(t, rewrite(t, capture, damage))
	if len(d["xnic.malformed"]) == 0 {
		t.Error("no damage was noticed")
	}
}

func TestWiresharkDecodesOnlyHeadersWhenSealed(t *testing.T) {
	config := api.Config{Device: api.DeviceUDP}
	capture, _ := converse(t, labtest.New(t, lab.Config{IPv6: true}), [2]api.Config{config, config})
	d := dissect(t, capture)
	d.wantWhole(t)
	d.want(t, "xnic.kind", "2")
	d.wantNone(t, "xnic.frame", "xnic.record")
	if bytes.Contains(capture, conversation[101]) {
		t.Error("the capture holds a message in the clear")
	}
}

func TestWiresharkDecodesAManagersTrunk(t *testing.T) {
	l := labtest.New(t, lab.Config{})
	dir := t.TempDir()
	socket := filepath.Join(dir, "socket")
	manager := exec.CommandContext(t.Context(), xnic, "node", "--iface", l.Hosts[1].Interface, "--socket",
		socket, "--capture-dir", dir)
	check(t, l.Hosts[1].Start(manager))
	t.Cleanup(func() { _ = manager.Wait() }) // the test's context has killed it
	var files []string
	eventually(t, "the manager's capture", func() bool {
		files, _ = filepath.Glob(filepath.Join(dir, "node-*.pcap"))
		return len(files) == 1
	})
	direct, _ := converse(t, l, [2]api.Config{
		{Device: api.DeviceUDP, Protection: api.Trusted}, {Device: api.DeviceNode, Protection: api.Trusted, NodeSocket: socket},
	})
	check(t, manager.Process.Signal(syscall.SIGTERM))
	check(t, manager.Wait())
	managers, err := os.ReadFile(files[0])
	check(t, err)
	d := dissect(t, managers)
	d.wantWhole(t)
	d.wantConversation(t)
	d.want(t, "xnic.trunk", "1", "5", "7", "8", "9")
	d.want(t, "xnic.trunk.size", "100000")
	dissect(t, direct).want(t, "xnic.kind", "7")
	dissect(t, rewrite(t, managers, damage))
}
