// Package rendezvous stands in for a launcher's PMI server where there is none.
//
// Rank 0 runs a server at an address that all ranks know, and each rank, rank 0 included, has a
// Session with it. They talk through sealed endpoints, so connecting proves the key. The server
// admits each rank once, and holds the store that package bootstrap needs.
//
// The server stays until the job ends. So it can name the conflict to a process that comes late,
// and tell all ranks when one dies or aborts, since no launcher may be there to kill them.
package rendezvous
