package progress

import (
	"fmt"
	"strings"
	"time"
)

// SpinVariable names the environment variable that sets Config.Spin.
const SpinVariable = "XNIC_SPIN"

// spinAlways is as good as no limit, yet no deadline that is computed from it overflows.
const spinAlways = 100 * 365 * 24 * time.Hour

// ParseSpin reads a value of SpinVariable.
func ParseSpin(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "", "auto":
		return 0, nil
	case "always":
		return spinAlways, nil
	case "never":
		return -1, nil
	}
	spin, err := time.ParseDuration(text)
	if err != nil || spin < 0 {
		return 0, fmt.Errorf("%s is %q and must be auto, always, never, or a time with its unit such as 200us", SpinVariable, text)
	}
	if spin == 0 {
		return -1, nil
	}
	return spin, nil
}
