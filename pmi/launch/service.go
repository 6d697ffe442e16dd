package launch

import "os"

// ServiceFD is the descriptor on which a rank finds the File of a Provision.
const ServiceFD = pmiFD + 1

// A Service is called once on each host, before its ranks start, with their number and
// the job's environment. What it offers them is its own to end when Agent has returned.
type Service func(ranks int, getenv func(name string) string) Provision

// A Provision is what a Service gives each rank. The zero value is nothing.
type Provision struct {
	Env  []string // NAME=VALUE, on top of the job's
	File *os.File
}
