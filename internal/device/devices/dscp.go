package devices

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/internal/device/packet"
)

// DSCPVariable names the environment variable that sets Config.DSCP.
const DSCPVariable = "XNIC_DSCP"

// dscpNames has the names of RFC 2474 (CS), 2597 (AF), 3246 (EF), 4594 (DF), 5865 (VOICE-ADMIT)
// and 8622 (LE).
var dscpNames = map[string]packet.DSCP{
	"CS0": 0, "CS1": 8, "CS2": 16, "CS3": 24, "CS4": 32, "CS5": 40, "CS6": 48, "CS7": 56,
	"AF11": 10, "AF12": 12, "AF13": 14,
	"AF21": 18, "AF22": 20, "AF23": 22,
	"AF31": 26, "AF32": 28, "AF33": 30,
	"AF41": 34, "AF42": 36, "AF43": 38,
	"DF": 0, "LE": 1, "VOICE-ADMIT": 44, "EF": 46,
}

// ParseDSCP reads a value of DSCPVariable. A blank one is 0.
func ParseDSCP(text string) (packet.DSCP, error) {
	word := strings.ToUpper(strings.TrimSpace(text))
	named, isName := dscpNames[word]
	if isName || word == "" {
		return named, nil
	}
	// A leading zero does not mean octal, as it would if ParseUint chose the base.
	base := 10
	digits, isHex := strings.CutPrefix(word, "0X")
	if isHex {
		base = 16
	}
	number, err := strconv.ParseUint(digits, base, 8)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%s is %q and must be a number from 0 to %d, or one of the names "+
			"EF, AF11 to AF43, CS0 to CS7, DF, LE and VOICE-ADMIT", DSCPVariable, text, packet.MaxDSCP)
	case number > packet.MaxDSCP:
		return 0, fmt.Errorf("%s is %q and must be from 0 to %d; if that is a whole TOS byte, its DSCP is %d",
			DSCPVariable, text, packet.MaxDSCP, number/4)
	}
	return packet.DSCP(number), nil
}
