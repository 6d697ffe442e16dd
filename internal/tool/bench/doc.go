// Package bench measures xnic through its public API, beside raw AF_XDP frames, kernel
// TCP, UCX and MPICH. It has three kinds of benchmark.
//
// A sweep times a pair of processes at each size: see [Local], [SharedMemory], [Connect],
// [Job] and [Compare]. Every contender but UCX and MPICH is a transport, and the same
// client and server drive them all. The client orders batches until its time is up, so a
// slow link makes a run no longer.
//
// A study measures xnic against itself under some strain: see [Cap], [DPDK], [Incast],
// [Loss], [Node], [Overlap] and [Scale].
//
// The third kind times whole jobs under a launcher: see [CollectivesInLab], [Launch] and [MPI].
//
// Contenders take turns in rounds. One contender's turn in one round is a heat, and a
// report holds the medians over the rounds.
package bench
