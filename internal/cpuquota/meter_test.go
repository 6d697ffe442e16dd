package cpuquota

import (
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const period = 100 * time.Millisecond

func TestNilMeterAlwaysHasSpare(t *testing.T) {
	if !(*Meter)(nil).Spare() {
		t.Error("it has none")
	}
}

// The counter lags as the kernel's does, and every window of one period is checked.
func TestSpinnerStaysWithinQuota(t *testing.T) {
	const step, tick = 100 * time.Microsecond, 4 * time.Millisecond
	for _, runtime := range []time.Duration{period / 100, period / 10, period / 4, period / 2, period * 9 / 10} {
		synctest.Test(t, func(t *testing.T) {
			var used, counted time.Duration
			var history []time.Duration
			m := newMeter(quota{runtime, period}, func() (time.Duration, error) { return counted, nil })
			for now := time.Duration(0); now < 20*period; now += step {
				if now%tick == 0 {
					counted = used
				}
				if m.Spare() {
					used += step
				}
				history = append(history, used)
				time.Sleep(step)
			}
			for i, end := range history[period/step:] {
				if end-history[i] > runtime {
					t.Fatalf("used %v of %v in one period", end-history[i], runtime)
				}
			}
			if runtime >= period/4 && used < 20*runtime*6/10 {
				t.Errorf("used only %v of %v a period", used/20, runtime)
			}
		})
	}
}

func TestSpareFollowsUsage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var used time.Duration
		var err error
		m := newMeter(quota{period, period}, func() (time.Duration, error) { return used, err })
		expect := func(why string, elapsed, more time.Duration, want bool) {
			t.Helper()
			time.Sleep(elapsed)
			used += more
			if m.Spare() != want {
				t.Errorf("%s: Spare is %v", why, !want)
			}
		}
		expect("at first", 0, 0, true)
		expect("after a long rest", time.Hour, 0, true)
		expect("a rest saves only a tenth of the quota", sampleInterval, period/8, false)
		expect("after a long computation", time.Hour, time.Hour, false)
		expect("the debt is small", period/2, 0, true)
		expect("after a reset of the counter", sampleInterval, -used, true)
		err = io.EOF
		expect("without a counter", sampleInterval, 0, false)
	})
}

func TestCallersShareOneReadAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := 0
		m := newMeter(quota{period, period}, func() (time.Duration, error) {
			reads++
			return 0, nil
		})
		reads = 0
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range 100 {
					m.Spare()
					time.Sleep(sampleInterval / 10)
				}
			})
		}
		callers.Wait()
		if reads != 10 {
			t.Errorf("%d reads in 10 intervals", reads)
		}
	})
}
