package dpdk

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Args are EAL's arguments, checked and taken apart.
type Args struct {
	// Name is that of the port, and Device the same with its parameters.
	Name, Device string
	PCI          bool
	// NoHuge says that EAL is to use ordinary pages.
	NoHuge bool
	// Addr is for the caller to set. A port that the kernel shares then takes only the packets for
	// that address. Without it, such a port takes the kernel's too.
	Addr netip.Addr

	options []string // the rest, which holds for the whole process
}

const (
	number  = `\d+`
	numbers = `\d+(,\d+)*`
	path    = `[^-\x00][^\x00]*`
)

// valued holds the options that are passed on, with the form of each value. Only these are,
// since EAL prints its usage or exits on much else.
var valued = map[string]string{
	"m": number, "n": `[1-9]\d*`, "r": `[1-9]\d*`, "d": path, "huge-dir": path, "file-prefix": `\w[\w.-]*`,
	"socket-mem": numbers, "socket-limit": numbers, "iova-mode": "pa|va", "base-virtaddr": "(0x)?[[:xdigit:]]+",
	"vfio-intr": "legacy|msi|msix", "vfio-vf-token": "[[:xdigit:]-]{36}", "force-max-simd-bitwidth": "0|64|128|256|512",
	"log-level": `([\w.*]+[:,])?([1-8]|emergency|alert|critical|error|warning|notice|info|debug)`,
}

var switches = []string{"legacy-mem", "single-file-segments", "match-allocations", "no-hpet"}

// Those that users bring from other programs, and that xnic sets itself. It polls on the
// thread that waits, so it has no use for cores.
var (
	ignoredValued   = []string{"l", "c", "lcores", "main-lcore"}
	ignoredSwitches = []string{"no-pci", "in-memory", "no-shconf", "no-telemetry"}
)

var (
	pciAddress = regexp.MustCompile(`^([[:xdigit:]]{4,8}:)?[[:xdigit:]]{2}:[[:xdigit:]]{2}\.[0-7]$`)
	vdevName   = regexp.MustCompile(`^\w+$`)
	errNoPort  = errors.New(`they must name one port, as "-a 0000:3b:00.0" or "--vdev net_af_packet0,iface=eth1" do`)
)

// ParseArgs reads EAL's arguments, without a program's name. They must name one port.
func ParseArgs(args []string) (*Args, error) {
	a := &Args{}
	flags := a.flags()
	err := flags.Parse(args)
	switch {
	case err != nil:
		err = fmt.Errorf("%w; docs/dpdk.md lists the options that xnic passes on", err)
	case flags.NArg() > 0:
		err = fmt.Errorf("%q is no option", flags.Arg(0))
	case a.Name == "":
		err = errNoPort
	case strings.Contains(a.Device, "\x00"):
		err = errors.New("the port's parameters hold a zero byte")
	case a.PCI && slices.Contains(args, "--no-pci"):
		err = errors.New("--no-pci hides the port that -a names: drop it")
	case a.NoHuge && slices.ContainsFunc(a.options, needsHugePages):
		err = errors.New("--no-huge rules out the options that shape huge pages: drop those")
	default:
		return a, nil
	}
	return nil, fmt.Errorf("DPDK's arguments %q: %w", strings.Join(args, " "), err)
}

func needsHugePages(option string) bool {
	return strings.HasPrefix(option, "--socket-") || option == "--match-allocations" || option == "--single-file-segments"
}

func (a *Args) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&a.NoHuge, "no-huge", false, "")
	flags.Func("a", "", a.setPCI)
	flags.Func("allow", "", a.setPCI)
	flags.Func("vdev", "", a.setVirtual)
	for name, form := range valued {
		flags.Func(name, "", func(value string) error {
			if !regexp.MustCompile("^(" + form + ")$").MatchString(value) {
				return fmt.Errorf("it must match %s", form)
			}
			return a.pass("--"[:min(len(name), 2)]+name, value)
		})
	}
	for _, name := range switches {
		flags.BoolFunc(name, "", func(string) error { return a.pass("--" + name) })
	}
	for _, name := range ignoredValued {
		flags.String(name, "", "")
	}
	for _, name := range ignoredSwitches {
		flags.Bool(name, false, "")
	}
	return flags
}

// pass keeps an option for EAL, which since 25.11 takes most of them only once.
func (a *Args) pass(words ...string) error {
	if name := words[0]; name != "-d" && name != "--log-level" && slices.Contains(a.options, name) {
		return errors.New("it is given twice")
	}
	a.options = append(a.options, words...)
	return nil
}

func (a *Args) setPCI(device string) error {
	name, parameters, _ := strings.Cut(device, ",")
	if !pciAddress.MatchString(name) {
		return errors.New("that is no PCI address, such as 0000:3b:00.0")
	}
	name = strings.ToLower(name)
	if strings.Count(name, ":") == 1 {
		name = "0000:" + name
	}
	a.PCI = true
	return a.set(name, parameters)
}

func (a *Args) setVirtual(device string) error {
	name, parameters, _ := strings.Cut(device, ",")
	if !vdevName.MatchString(name) {
		return errors.New("that is no driver's name, such as net_af_packet0")
	}
	return a.set(name, parameters)
}

func (a *Args) set(name, parameters string) error {
	if a.Name != "" {
		return errNoPort
	}
	a.Name = name
	a.Device = strings.TrimSuffix(name+","+parameters, ",")
	return nil
}

// eal returns the whole command line, for a main thread on cpu. It has EAL probe no other
// device, leave no file, open no socket and start no worker.
func (a *Args) eal(cpu int) []string {
	args := []string{"xnic", "--lcores", fmt.Sprint("0@", cpu), "--no-telemetry", "--no-shconf"}
	switch {
	case a.NoHuge && slices.Contains(a.options, "-m"):
		args = append(args, "--no-huge")
	case a.NoHuge:
		args = append(args, "--no-huge", "-m", "256") // EAL's own default is too little
	case !slices.Contains(a.options, "--legacy-mem"):
		args = append(args, "--in-memory")
	default:
		args = append(args, "--huge-unlink")
	}
	if a.PCI { // EAL chooses how devices address memory by those that it is given now
		return slices.Concat(args, []string{"-a", a.Device}, a.options)
	}
	return slices.Concat(args, []string{"--no-pci"}, a.options)
}
