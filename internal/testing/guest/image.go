package guest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// initScript is the guest's first process. If it fails, the kernel panics and QEMU ends.
const initScript = `#!/busybox sh
set -e
/busybox mkdir -p /applets /bin /dev /proc /run /sys /tmp
/busybox mount -t proc proc /proc
/busybox --install -s /applets
export PATH='%s:/applets'
ln -s /busybox /bin/sh
chmod 1777 /tmp
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in %s; do insmod $module; done
nameif control %s %[4]s %[5]v
ip link set lo up
ip address add %[6]s dev control
ip link set control up
ip address add %[7]v/16 dev %[4]s
ip link set %[4]s up
exec '%[8]s' %[9]s
`

var (
	cardModules = []string{"virtio_pci", "virtio_net"}

	modulePath  = regexp.MustCompile(`(?m)^insmod (\S+)`)
	libraryPath = regexp.MustCompile(`(/\S+) \(0x`)
)

// buildImage writes the initial file system, which is all that the guest has.
func (g *Guest) buildImage(host *lab.Host, cfg Config) error {
	if cfg.IGB {
		cfg.Modules = append([]string{"igb"}, cfg.Modules...)
	}
	modules, modulesErr := findModules(cfg.Kernel, slices.Concat(cardModules, cfg.Modules))
	programs, programsErr := findPrograms(append([]string{g.self}, cfg.Programs...))
	busybox, busyboxErr := exec.LookPath("busybox")
	root := g.path("root")
	if err := errors.Join(modulesErr, programsErr, busyboxErr, os.Mkdir(root, 0o755)); err != nil {
		return err
	}
	script := fmt.Sprintf(initScript, os.Getenv("PATH"), strings.Join(modules, " "), controlMAC, Interface, cardMAC(host),
		controlGuest, host.Addr, g.self, serveArgument)
	if err := os.WriteFile(filepath.Join(root, "init"), []byte(script), 0o755); err != nil {
		return err
	}
	const pack = `cp "$1" busybox && shift && cp -RLu --parents "$@" . && chmod -R a+rX . && find . | ./busybox cpio -o -H newc >../image`
	files := slices.Concat(modules, withLibraries(append(programs, cfg.Libraries...)), cfg.Files)
	cmd := exec.Command("sh", append([]string{"-c", pack, "pack", busybox}, files...)...)
	cmd.Dir = root
	_, err := output(cmd)
	return errors.Join(err, os.RemoveAll(root))
}

// findModules returns the files of the modules and of those they need, in loading order.
func findModules(kernel string, names []string) ([]string, error) {
	kernel, err := filepath.Abs(kernel)
	if err != nil {
		return nil, err
	}
	releases, err := os.ReadDir(filepath.Join(kernel, "lib/modules"))
	if err != nil || len(releases) != 1 {
		return nil, errors.Join(fmt.Errorf("%s is not a kernel from fetch-kernels.sh, which make test-all runs", kernel), err)
	}
	options := []string{"--config", os.DevNull, "--dirname", kernel, "--set-version", releases[0].Name(), "--show-depends", "--all"}
	listing, err := output(exec.Command("modprobe", append(options, names...)...))
	return appendMatches(nil, modulePath, listing), err
}

// findPrograms returns the files of the programs.
func findPrograms(names []string) (files []string, _ error) {
	for _, name := range names {
		path, err := exec.LookPath(name)
		if err != nil {
			return nil, err
		}
		files = append(files, path)
	}
	return files, nil
}

// withLibraries adds the shared libraries that the files need.
func withLibraries(files []string) []string {
	for _, file := range files {
		listing, _ := output(exec.Command("ldd", file)) // it fails for a static program
		files = appendMatches(files, libraryPath, listing)
	}
	return files
}

// appendMatches adds the paths that pattern finds in text, and that are new.
func appendMatches(paths []string, pattern *regexp.Regexp, text string) []string {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(paths, match[1]) {
			paths = append(paths, match[1])
		}
	}
	return paths
}

func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd.Args[0], err, text)
	}
	return string(text), nil
}
