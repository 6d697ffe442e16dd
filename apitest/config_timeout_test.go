package apitest

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/hooks"
)

func TestWhichTimeoutsHold(t *testing.T) {
	outsideTable(t, "nothing is sent", func(t *T) {
		const usual, jobs = 30 * time.Second, 15 * time.Minute
		for name, c := range map[string]struct {
			config     xnic.Config
			variable   string
			peer, dial time.Duration
		}{
			"default":        {peer: usual, dial: usual},
			"in a job":       {config: xnic.Config{InJob: true}, peer: jobs, dial: usual},
			"blank variable": {config: xnic.Config{InJob: true}, variable: " ", peer: jobs, dial: usual},
			"variable":       {variable: "1.5s", peer: 1500 * time.Millisecond, dial: 1500 * time.Millisecond},
			"variable in a job": {
				config: xnic.Config{InJob: true}, variable: " 1h30m\r\n", peer: 90 * time.Minute,
				dial: 90 * time.Minute,
			},
			"field wins": {
				config: xnic.Config{InJob: true, PeerTimeout: time.Minute}, variable: "junk", peer: time.Minute,
				dial: time.Minute,
			},
		} {
			t.Run(name, func(t *T) {
				t.Setenv("XNIC_PEER_TIMEOUT", c.variable)
				got := hooks.EndpointTimeouts(open(t, c.config).Endpoint)
				wantEqual(t, "the timeouts", got, hooks.Timeouts{Peer: c.peer, Dial: c.dial})
			})
		}
	})
}

func TestRanksWaitLongForEachOtherButNotForADialOrTheEnd(t *testing.T) {
	outsideTable(t, "nothing is sent", func(t *T) {
		job := newJob(t, 1, xnic.Config{})[0]
		wantEqual(t, "the timeouts",
			hooks.EndpointTimeouts(job.Endpoint), hooks.Timeouts{Peer: 15 * time.Minute, Dial: 30 * time.Second})
		wantEqual(t, "the timeout of Close", hooks.CloseTimeout(job), 30*time.Second)
	})
}

func TestTheLongestTimeoutDoesNotOverflowADeadline(t *testing.T) {
	outsideTable(t, "nothing is sent", func(t *T) {
		job := newJob(t, 1, xnic.Config{PeerTimeout: math.MaxInt64})[0]
		if year := 365 * 24 * time.Hour; hooks.CloseTimeout(job) < year || hooks.CloseTimeout(job)+year < 0 {
			t.Errorf("the timeout of Close is %v", hooks.CloseTimeout(job))
		}
	})
}

var badTimeouts = map[string]string{
	"900": "no unit", "1.5": "no unit", "0": "no limit", "0s": "no limit", "-1s": "at least 10ms", "1us": "at least 10ms",
	"15 m": "no space", "15min": "15m", "1d": "units", "never": "90s",
}

func TestABadTimeoutIsExplained(t *testing.T) {
	for text, remedy := range badTimeouts {
		t.Setenv("XNIC_PEER_TIMEOUT", text)
		err := openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey})
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "XNIC_PEER_TIMEOUT", text, remedy)
	}
}

func FuzzParsePeerTimeout(f *testing.F) {
	for text := range badTimeouts {
		f.Add(text)
	}
	f.Add("1h30m")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\x00") {
			t.Skip("no variable can hold it")
		}
		t.Setenv("XNIC_PEER_TIMEOUT", text)
		e, err := asConfigured(thisHost{}).tryOpen(overUDP)
		if err != nil {
			wantError(t, err, xnic.ErrInvalid)
			return
		}
		defer e.Close()
		if timeout := hooks.EndpointTimeouts(e).Peer; timeout < 10*time.Millisecond {
			t.Errorf("%q gives %v", text, timeout)
		}
	})
}
