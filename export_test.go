package xnic

import "time"

// ParseKey lets the fuzzer reach the parser without a file for each input.
var ParseKey = parseKey

// JoinThrough is Join with a given connection to a launcher, so that one process can hold several ranks.
var JoinThrough = joinThrough

// Aloof returns the configuration with shared memory turned off.
func (c Config) Aloof() Config {
	c.aloof = true
	return c
}

// ParsePeerTimeout lets the fuzzer reach the parser without the environment.
var ParsePeerTimeout = parsePeerTimeout

// Timeouts are the limits of an open connection and of a dial.
type Timeouts struct{ Peer, Dial time.Duration }

// Timeouts returns those that the stack has taken from the link's configuration, which no test could wait for.
func (e *Endpoint) Timeouts() Timeouts {
	return Timeouts{Peer: e.stack.Ducts.PeerTimeout, Dial: e.stack.Ducts.DialTimeout}
}

// Patience returns how long Close leaves the program before it retires the rank.
func (j *Job) Patience() time.Duration { return j.patience }
