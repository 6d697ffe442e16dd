package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/xnic-net/xnic/pmi/launch"
)

// Package pflag cannot read the command lines of mpiexec: a long flag may have one dash,
// -env takes two words, and each program has flags of its own. So a runParser splits
// the words, and leaves the values of the job's flags to pflag.

// runSynonyms maps the spellings of Hydra, Open MPI and Intel MPI to one name each.
var runSynonyms = map[string]string{
	"n": "ranks", "np": "ranks", "c": "ranks",
	"host": "hosts", "H": "hosts", "hostlist": "hosts",
	"f": "hostfile", "machinefile": "hostfile",
	"perhost": "ppn", "npernode": "ppn", "N": "ppn",
	"wd": "wdir",
	"l":  "label", "prepend-rank": "label", "tag-output": "label",
	"bind-to":       "bind",
	"launcher-exec": "rsh", "bootstrap-exec": "rsh",
	"h": "help",
}

// runDefaults are flags of mpiexec that ask for what xnic run does anyway.
var runDefaults = []string{"genvall", "envall", "oversubscribe", "allow-run-as-root"}

const (
	wholeEnvironment = "the ranks get the whole environment, so start xnic under env -i or env -u to trim it"
	programsInLine   = "join the programs with colons on the command line"
	openMPIOnly      = "it is for Open MPI, whose programs need its own mpirun"
	remoteShellOnly  = "hosts are reached with ssh, or with the remote shell that --rsh names"
)

// runRemedies say what to do in place of the flags of mpiexec that are refused.
var runRemedies = map[string]string{
	"envnone": wholeEnvironment, "genvnone": wholeEnvironment, "envlist": wholeEnvironment, "genvlist": wholeEnvironment,
	"configfile": programsInLine, "app": programsInLine,
	"mca": openMPIOnly, "gmca": openMPIOnly,
	"launcher": remoteShellOnly, "bootstrap": remoteShellOnly,
}

var (
	attachedRanks = regexp.MustCompile(`^-n(\d+)$`)
	ranksPerNode  = regexp.MustCompile(`^ppr:(\d+):node$`)
)

// A runProgram is one program of the command line, with the flags that apply to it alone.
type runProgram struct {
	launch.Program
	hostLists []string
	hostfile  *string
}

func (p *runProgram) namesHosts() bool { return len(p.hostLists) > 0 || p.hostfile != nil }

// A runParser reads the arguments of xnic run.
type runParser struct {
	flags   *pflag.FlagSet // of the whole job
	environ []string       // for -x
	words   []string       // not yet read

	programs []*runProgram     // the last is the one being read
	given    map[string]string // the values of the flags that take only one
	warnings []string
}

// A typedFlag is a flag as the user wrote it.
type typedFlag struct {
	spelling string // with its dashes
	name     string // without them, and after runSynonyms
	value    string
	hasValue bool // it was joined to the flag
}

func splitFlag(word string) typedFlag {
	if match := attachedRanks.FindStringSubmatch(word); match != nil {
		word = "-n=" + match[1]
	}
	var f typedFlag
	f.spelling, f.value, f.hasValue = strings.Cut(word, "=")
	bare := strings.TrimPrefix(f.spelling[1:], "-")
	f.name = cmp.Or(runSynonyms[bare], bare)
	return f
}

func (p *runParser) parse() error {
	for {
		if err := p.parseProgram(); err != nil {
			if len(p.programs) > 1 {
				return fmt.Errorf("%w\n%s", err, launch.ColonHint)
			}
			return err
		}
		if len(p.words) == 0 {
			return nil
		}
		p.words = p.words[1:] // the colon
	}
}

// parseProgram reads flags, a program and its arguments, up to a colon or the end.
func (p *runParser) parseProgram() error {
	program := &runProgram{}
	p.programs = append(p.programs, program)
	p.given = map[string]string{}
	for len(p.words) > 0 && isFlag(p.words[0]) {
		if err := p.parseFlag(program, splitFlag(p.next())); err != nil {
			return err
		}
	}
	end := slices.Index(p.words, ":")
	if len(p.words) > 0 && p.words[0] == "--" {
		p.next()
		p.warnOfLiteralPrograms()
		end = -1
	}
	if end < 0 {
		end = len(p.words)
	}
	program.Args = p.words[:end]
	p.words = p.words[end:]
	if len(program.Args) == 0 {
		return errors.New("no program to run")
	}
	return nil
}

func isFlag(word string) bool { return strings.HasPrefix(word, "-") && word != "-" && word != "--" }

func (p *runParser) next() string {
	word := p.words[0]
	p.words = p.words[1:]
	return word
}

// warnOfLiteralPrograms looks for what seems to be another program among the words after "--".
func (p *runParser) warnOfLiteralPrograms() {
	for i := 1; i < len(p.words); i++ {
		if p.words[i-1] == ":" && isFlag(p.words[i]) && splitFlag(p.words[i]).name == "ranks" {
			p.warnings = append(p.warnings, "after --, a colon is an argument and starts no other program")
			return
		}
	}
}

func (p *runParser) parseFlag(program *runProgram, f typedFlag) error {
	switch {
	case f.name == "help":
		return pflag.ErrHelp
	case slices.Contains(runDefaults, f.name) && !f.hasValue:
		return nil
	case runRemedies[f.name] != "":
		return fmt.Errorf("%s is not supported: %s", f.spelling, runRemedies[f.name])
	case f.spelling == "-env":
		setting, err := p.readSetting(f)
		program.Env = append(program.Env, setting)
		return err
	case f.name == "x":
		return p.export(program, f)
	case slices.Contains([]string{"ranks", "hosts", "hostfile", "wdir"}, f.name):
		return p.setProgramFlag(program, f)
	}
	return p.setJobFlag(f)
}

func (p *runParser) readValue(f typedFlag) (string, error) {
	switch {
	case f.hasValue:
		return f.value, nil
	case len(p.words) == 0:
		return "", fmt.Errorf("%s needs a value", f.spelling)
	}
	return p.next(), nil
}

// readVariable reads a value that begins with the name of a variable. If a script's empty
// expansion has left that out, the next flag must not be taken for the name.
func (p *runParser) readVariable(f typedFlag) (string, error) {
	value, err := p.readValue(f)
	if strings.HasPrefix(value, "-") {
		return "", fmt.Errorf("%s needs the name of a variable, not %q", f.spelling, value)
	}
	return value, err
}

// readSetting reads NAME=VALUE, or Hydra's NAME VALUE.
func (p *runParser) readSetting(f typedFlag) (string, error) {
	name, err := p.readVariable(f)
	if err != nil || strings.Contains(name, "=") {
		return name, err
	}
	value, err := p.readValue(typedFlag{spelling: f.spelling + " " + name})
	return name + "=" + value, err
}

// noteSingle warns of a second value for a flag that takes one. The last counts, so that a
// script can put its defaults before its caller's flags.
func (p *runParser) noteSingle(f typedFlag, value string) {
	if earlier, repeated := p.given[f.name]; repeated && earlier != value {
		p.warnings = append(p.warnings, fmt.Sprintf("%s is given twice: %q replaces %q", f.spelling, value, earlier))
	}
	p.given[f.name] = value
}

func (p *runParser) setProgramFlag(program *runProgram, f typedFlag) error {
	value, err := p.readValue(f)
	if err != nil {
		return err
	}
	switch f.name {
	case "hosts":
		program.hostLists = append(program.hostLists, value)
		return nil
	case "hostfile":
		program.hostfile = &value
	case "wdir":
		program.Dir = value
	case "ranks":
		program.Ranks, err = positive(f, value)
	}
	p.noteSingle(f, value)
	return err
}

// positive reads a decimal number. pflag would take 010 for 8.
func positive(f typedFlag, value string) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%s takes a whole number above zero, not %q", f.spelling, value)
	}
	return n, nil
}

// export reads Open MPI's -x. As in Open MPI 5, one before the first program applies to all.
func (p *runParser) export(program *runProgram, f typedFlag) error {
	pattern, err := p.readVariable(f)
	if err != nil {
		return err
	}
	settings := p.settingsOf(pattern)
	if len(settings) == 0 {
		p.warnings = append(p.warnings, fmt.Sprintf("-x %q passes nothing, because no such variable is set", pattern))
	}
	if len(p.programs) > 1 {
		program.Env = append(program.Env, settings...)
		return nil
	}
	for _, setting := range settings {
		if err := p.flags.Set("env", setting); err != nil {
			return err
		}
	}
	return nil
}

// settingsOf returns the variables that NAME=VALUE, NAME or PREFIX* stands for.
func (p *runParser) settingsOf(pattern string) (settings []string) {
	if strings.Contains(pattern, "=") {
		return []string{pattern}
	}
	prefix, wildcard := strings.CutSuffix(pattern, "*")
	if !wildcard {
		prefix += "="
	}
	for _, setting := range p.environ {
		if strings.HasPrefix(setting, prefix) {
			settings = append(settings, setting)
		}
	}
	return settings
}

func (p *runParser) setJobFlag(f typedFlag) error {
	name, value, err := p.translate(f)
	if err != nil {
		return err
	}
	if len(p.programs) > 1 {
		return fmt.Errorf("%s applies to the whole job: put it before the first program", f.spelling)
	}
	f.name = name
	if name != "env" {
		p.noteSingle(f, value)
	}
	if p.flags.Lookup(name).Value.Type() == "int" {
		n, err := positive(f, value)
		if err != nil {
			return err
		}
		value = strconv.Itoa(n)
	}
	return p.flags.Set(name, value)
}

// translate reads a flag of the whole job, and returns it as one of xnic's own.
func (p *runParser) translate(f typedFlag) (name, value string, err error) {
	switch f.name {
	case "genv":
		value, err = p.readSetting(f)
		return "env", value, err
	case "iface":
		value, err = p.readValue(f)
		p.noteSingle(f, value)
		return "env", "XNIC_IFACE=" + value, err
	case "map-by":
		return p.translateMapping(f)
	}
	flag := p.flags.Lookup(f.name)
	switch {
	case flag == nil:
		return "", "", fmt.Errorf("unknown flag %s", f.spelling)
	case flag.NoOptDefVal != "" && !f.hasValue:
		return f.name, flag.NoOptDefVal, nil
	}
	value, err = p.readValue(f)
	if _, notNumber := strconv.Atoi(value); f.name == "timeout" && notNumber == nil {
		value += "s" // as Open MPI's
	}
	return f.name, value, err
}

func (p *runParser) translateMapping(f typedFlag) (name, value string, err error) {
	policy, err := p.readValue(f)
	if err != nil {
		return "", "", err
	}
	if match := ranksPerNode.FindStringSubmatch(policy); match != nil {
		return "ppn", match[1], nil
	}
	switch policy {
	case "node":
		return "placement", "cyclic", nil
	case "slot", "core":
		return "placement", "block", nil
	}
	return "", "", fmt.Errorf("%s takes node, slot, core or ppr:N:node, not %q", f.spelling, policy)
}
