package devices

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Tuning holds the settings of AF_XDP that have a variable.
type Tuning struct {
	Attach    string // "auto", "native" or "generic"
	ForceCopy bool
	BusyPoll  bool
	Ntuple    bool
}

// Complete fills in what is not set from XNIC_ATTACH, XNIC_COPY, XNIC_BUSY_POLL and
// XNIC_NTUPLE, and checks the result.
func (t *Tuning) Complete(getenv func(string) string) error {
	switchOn := func(option *bool, variable string) error {
		value := cmp.Or(getenv(variable), "0")
		*option = *option || value == "1"
		return oneOf(variable, value, "0", "1")
	}
	name := "Attach (or XNIC_ATTACH)"
	if t.Attach == "" {
		name = "XNIC_ATTACH"
		t.Attach = cmp.Or(getenv(name), "auto")
	}
	return errors.Join(
		oneOf(name, t.Attach, "auto", "native", "generic"),
		switchOn(&t.ForceCopy, "XNIC_COPY"),
		switchOn(&t.BusyPoll, "XNIC_BUSY_POLL"),
		switchOn(&t.Ntuple, "XNIC_NTUPLE"),
	)
}

func oneOf(name, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s is %q and must be one of %q", name, value, choices)
}
