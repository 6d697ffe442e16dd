//go:build !dpdk

package portdev

import (
	"errors"
	"os/exec"
	"strings"
	"testing"
)

func TestDefaultBuildHasNoC(t *testing.T) {
	const cgoFiles = "{{if not .Standard}}{{range .CgoFiles}}{{.}} {{end}}{{end}}"
	list := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", cgoFiles, "../../../cmd/xnic")
	list.Env = append(list.Environ(), "CGO_ENABLED=1")
	if files, err := list.CombinedOutput(); err != nil || len(files) > 0 {
		t.Errorf("these need a C compiler: %s (%v)", files, err)
	}
}

func TestDefaultBuildSaysHowToGetDPDK(t *testing.T) {
	if _, err := OpenDPDK(nil, Config{}); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "make dpdk") {
		t.Errorf("the error is %q", err)
	}
}
