// Package hwtest tests xnic as real processes on real sockets.
//
// By default each test builds a lab of two network namespaces on a veth pair, which
// needs root, ping, nft, nsenter and taskset:
//
//	sudo go test ./hwtest
//
// With -short, the message of more than 4 GiB and the outages of 10 s are left out.
// The soak runs for a few seconds, or for as many messages as it is told:
//
//	sudo XNIC_HWTEST_SOAK_MESSAGES=100000000 go test ./hwtest -run TestSoak -v -timeout 0
//
// # On your own machines
//
// Three variables replace the lab with this machine and a peer. Each address picks
// its interface. The command starts the test binary on the peer as root, with the
// argument "agent", and must pass standard input and output through:
//
//	CGO_ENABLED=0 go test -c ./hwtest
//	scp hwtest.test root@peer:
//	sudo XNIC_HWTEST_ADDR=10.0.0.1:7400 XNIC_HWTEST_PEER=10.0.0.2:7400 \
//		XNIC_HWTEST_PEER_COMMAND='ssh root@peer ./hwtest.test agent' ./hwtest.test -test.v
//
// Neither card needs tuning: endpoints find their own way to a queue. The hosts'
// firewalls must let UDP and TCP through on the ports given, and ICMP. The tests attach
// an XDP program to both interfaces, in native mode if the driver has it. If that resets the
// link they keep the program until they end; let ssh take another way if there is one. Tests that
// need a lab, to lose packets for instance, are skipped. TestSizes logs the mode that the driver gave.
//
// # In guests
//
// A veth has no zero-copy mode, so the tests with the build tag interop boot QEMU
// guests with a virtio-net card. On Debian for amd64,
//
//	make test-guests
//
// installs QEMU, fetches two kernels into build/kernels and runs them. Debian's newest
// kernel runs in zero-copy mode, with one queue and with four, and Debian 12's in copy
// mode. Each meets a fill ring that runs dry, a link flap and the removal of its card.
// The tests named TestGuest, which need VLANs or bonds, run inside a guest too.
// Remove build/kernels to fetch newer ones.
//
// # Adding a test
//
// A test takes two hosts from twoHosts or labHosts, spawns an agent process on each,
// and has the agents play roles. A role is a function that runs in the agent, declared
// in one statement with newRole; its argument, result and error cross as JSON. An
// agent can play several at once.
package hwtest
