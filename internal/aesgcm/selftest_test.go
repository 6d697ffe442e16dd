package aesgcm

import (
	"crypto/fips140"
	"os"
	"os/exec"
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

func TestTheFastestSetIsChosenOutsideFIPSMode(t *testing.T) {
	expected := allSets()[0]
	if fips140.Enabled() {
		expected = standard
	}
	key, err := New(new([KeyLen]byte))
	if err != nil || key.set != expected {
		t.Errorf("a key runs %s (%v), want %s", setNames[key.set], err, setNames[expected])
	}
}

func TestFIPSModeRunsCryptoCipher(t *testing.T) {
	if len(vectorSets()) == 0 {
		t.Skip("this CPU or build has no vector code to turn off")
	}
	// The mode is fixed when a process starts.
	child := exec.Command(os.Args[0], "-test.run=^TestTheFastestSetIsChosenOutsideFIPSMode$")
	child.Env = append(os.Environ(), "GODEBUG=fips140=on")
	if out, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestASetThatFailsItsSelfTestIsPassedOver(t *testing.T) {
	if fips140.Enabled() {
		t.Skip("no set is tested in FIPS mode")
	}
	sets := []instructionSet{avx512, avx2}
	for _, working := range []instructionSet{avx512, avx2, standard} {
		chosen := choose(sets, func(set instructionSet) bool { return set == working })
		if chosen != working {
			t.Errorf("%s was chosen when only %s works", setNames[chosen], setNames[working])
		}
	}
}

func TestTheSelfTestNoticesADifference(t *testing.T) {
	eachSetAndLane(t, func(t *testing.T, set instructionSet, lane wire.Lane) {
		plain := randomBytes(100)
		if !agree(keyOf(t, set, 1), keyOf(t, standard, 1), lane, plain) {
			t.Error("the same keys disagree")
		}
		if agree(keyOf(t, set, 1), keyOf(t, standard, 2), lane, plain) {
			t.Error("different keys agree")
		}
	})
}
