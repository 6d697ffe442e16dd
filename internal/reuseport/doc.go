// Package reuseport lets the endpoints of one user share an address.
//
// Each has a port of its own, and also a socket on the shared one. The kernel spreads the hellos that come there
// over those sockets (SO_REUSEPORT), and each answers with a referral to its own port. So all other packets go
// straight to their owner, on any device and with no privileges, and no peer moves when an endpoint comes or goes.
package reuseport
