package doctor

import "slices"

var (
	hostChecks = []func(Host) []Finding{checkKernel, checkPrivileges, checkReceiveBuffer, checkManagerAnswers, checkDPDK}
	// interfaceChecks apply to an interface that carries traffic, and that AF_XDP can serve.
	interfaceChecks = []func(Host, Interface) []Finding{
		checkMemory, checkProgram, checkNative, checkAuto, checkZeroCopy, checkQueues, checkGRO, checkManager,
		checkModeration, checkRing, checkInterrupts, checkNUMA, noteDriver,
	}
)

// A Report is the judgement of a host.
type Report struct {
	// Level is that of the host with its best interface, so that a spare port without
	// a cable does not fail a health check.
	Level      Level     `json:"level"`
	Host       Host      `json:"host"`
	Findings   []Finding `json:"findings"`
	Interfaces []Verdict `json:"interfaces"`
}

// A Verdict is the judgement of an interface.
type Verdict struct {
	Interface
	// Device is what auto would pick: "xdp", "node", "udp", or "none" if nothing would work.
	Device string `json:"device"`
	// Attach and ZeroCopy are what to expect of "xdp". Only an endpoint finds out for sure.
	Attach   string    `json:"attach,omitempty"`
	ZeroCopy bool      `json:"zero_copy"`
	Findings []Finding `json:"findings"`
}

// Judge turns facts into findings.
func Judge(facts Facts) Report {
	r := Report{Level: Broken, Host: facts.Host, Findings: []Finding{}, Interfaces: []Verdict{}}
	if r.Host.DPDK.chosen() {
		r.Findings = append(r.Findings, slices.Concat(checkKernel(r.Host), checkManagerAnswers(r.Host), checkDPDK(r.Host))...)
		r.Level = Worst(r.Findings)
		return r
	}
	for _, check := range hostChecks {
		r.Findings = append(r.Findings, check(r.Host)...)
	}
	managed := false
	for _, i := range facts.Interfaces {
		v := Verdict{Interface: i, Findings: judgeInterface(r.Host, i)}
		level := Worst(slices.Concat(r.Findings, v.Findings))
		v.predict(r.Host, level)
		if v.Device == "node" {
			v.Findings = downgrade(v.Findings)
			managed = true
			level = Worst(slices.Concat(downgrade(r.Findings), v.Findings))
		}
		network := checkNetwork(i)
		v.Findings = append(v.Findings, network...)
		level = slices.MaxFunc([]Level{level, Worst(network)}, Level.Compare)
		if level.Compare(r.Level) < 0 {
			r.Level = level
		}
		r.Interfaces = append(r.Interfaces, v)
	}
	if managed {
		r.Findings = downgrade(r.Findings)
	}
	if len(facts.Interfaces) == 0 {
		r.Findings = append(r.Findings, Findingf(Broken, "there is no such interface; this lists those that there are").
			Mend("ip -brief address"))
	}
	return r
}

func judgeInterface(h Host, i Interface) []Finding {
	if findings := checkLink(i); len(findings) > 0 {
		return findings
	}
	findings := []Finding{}
	for _, check := range interfaceChecks {
		findings = append(findings, check(h, i)...)
	}
	return findings
}

func (v *Verdict) predict(h Host, level Level) {
	switch queueless := level == Degraded || v.NIC.full(); {
	case level == Broken:
		v.Device = "none"
	case queueless && h.Manager.takesOver(v.Interface):
		v.Device = "node"
	case queueless:
		v.Device = "udp"
	case runsNatively(h, v.Interface):
		v.Device = "xdp"
		v.Attach = "native"
		v.ZeroCopy = v.NIC.goesZeroCopy(h) && decide(h, v.Interface).WhyCopy == "" && h.canLock(v.NIC.zeroCopyMemory())
	default:
		v.Device = "xdp"
		v.Attach = "generic"
	}
}
