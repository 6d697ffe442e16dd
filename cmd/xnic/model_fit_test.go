package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestFitBothPathsAndPredict(t *testing.T) {
	labtest.New(t, lab.Config{}) // the command builds its own, which takes the same privileges
	profile := filepath.Join(t.TempDir(), "profile.json")
	plot := filepath.Join(t.TempDir(), "fit.svg")
	quick := []string{"model", "fit", "--rounds", "1", "--duration", "1us", "--json", "-o", profile}
	var far, near bench.FitReport
	cmd := command(t, append(quick, "--plot", plot)...)
	cmd.Env = []string{"XNIC_PROFILE=" + profile} // which is not there yet
	check(t, json.Unmarshal([]byte(output(t, cmd, (*exec.Cmd).Run)), &far))
	cmd = command(t, append([]string{"run", "-n", "2", binary}, append(quick, "--base", profile)...)...)
	check(t, json.Unmarshal([]byte(output(t, cmd, (*exec.Cmd).Run)), &near))
	if far.Traffic.XDP == 0 || far.Traffic.Shared != 0 || near.Traffic.Shared == 0 {
		t.Errorf("the lab's pair sent %v, and the job's %v", far.Traffic, near.Traffic)
	}
	saved, err := model.Load(profile)
	check(t, err)
	if saved.Network.LogGP != far.Path.LogGP || saved.SharedMemory.LogGP != near.Path.LogGP {
		t.Errorf("saved %+v and %+v", saved.Network, saved.SharedMemory)
	}
	if svg, err := os.ReadFile(plot); !strings.Contains(string(svg), "measured and left out") {
		t.Errorf("the plot is %.80q, %v", svg, err)
	}

	var answer model.Prediction
	cmd = command(t, "model", "predict", "allgather", "--hosts", "1024", "--gbits", "100", "--size", "1M", "--json", "--profile", profile)
	check(t, json.Unmarshal([]byte(output(t, cmd, (*exec.Cmd).Run)), &answer))
	if onWire := 1023 * 8.0 * (1 << 20) / 100e9; answer.Methods[0].Seconds < onWire ||
		answer.Network.SendOverhead != far.Path.SendOverhead {
		t.Errorf("the bytes take %v s, and the answer is\n%v", onWire, &answer)
	}
}

func TestCompareSaysThatItSimulates(t *testing.T) {
	text := output(t, command(t, "model", "compare", "allgather", "--ranks", "4", "--sizes", "8"), (*exec.Cmd).Run)
	if !strings.Contains(text, "Of 4 simulated cases") || !strings.Contains(text, "neighbour-exchange") {
		t.Error(text)
	}
}

func TestTheModelRefusesBeforeItWorks(t *testing.T) {
	dir := t.TempDir()
	for want, args := range map[string][]string{
		"absent.json":        {"fit", "-o", dir + "/new.json", "--base", dir + "/absent.json"},
		"needs -o":           {"fit", "--base", dir + "/absent.json"},
		"absent/new.json":    {"fit", "-o", dir + "/absent/new.json"},
		"absent/fit.svg":     {"fit", "--plot", dir + "/absent/fit.svg"},
		"nothing to compare": {"compare", "gather", "--ranks", "4"},
	} {
		text, err := exec.CommandContext(t.Context(), binary, append([]string{"model"}, args...)...).CombinedOutput()
		if err == nil || !strings.Contains(string(text), want) || strings.Contains(string(text), "measuring") {
			t.Errorf("%v gave %v:\n%s", args, err, text)
		}
	}
}

func TestAShortPredictionKeepsItsDigits(t *testing.T) {
	if text := output(t, command(t, "model", "predict", "barrier", "--hosts", "1", "--per-host", "2"),
		(*exec.Cmd).Run); !strings.Contains(text, " µs") {
		t.Error(text)
	}
}
