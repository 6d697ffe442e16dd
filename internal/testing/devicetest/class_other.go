//go:build !linux

package devicetest

import "testing"

func testClassSent(t *testing.T, _, _ *end)   { t.Skip("the witness needs Linux") }
func testECNReceived(t *testing.T, _, _ *end) { t.Skip("the witness needs Linux") }
