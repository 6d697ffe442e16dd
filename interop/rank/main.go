//go:build interop

// Command rank is the xnic program that the tests start under each launcher.
//
//	rank ring [WORD...]   pass a token round, and report in JSON
//	rank abort            the last rank aborts with status 42, while the others wait
//	rank wait             rank 0 prints "joined", and all wait to be killed
//	rank listen           all print "joined", and wait for a message that no rank sends
//	rank die              the same, but the last rank exits without Close
package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/xnic-net/xnic"
)

const laps = 50

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, mode string, words []string) error {
	job, err := xnic.Join(ctx, xnic.Config{})
	if err != nil {
		return err
	}
	if mode == "listen" || mode == "die" {
		return listen(ctx, job, mode == "die" && job.Rank() == job.Size()-1)
	}
	if err := job.Barrier(ctx); err != nil {
		return err
	}
	switch {
	case mode == "ring":
		if err := ring(ctx, job); err != nil {
			return err
		}
		return errors.Join(report(job, words), job.Close())
	case mode == "abort" && job.Rank() == job.Size()-1:
		return job.Abort(42, "the test asked for it")
	case mode == "wait" && job.Rank() == 0:
		fmt.Println("joined")
	}
	// No call into xnic can fail here, so only the launcher can end this rank.
	time.Sleep(time.Hour)
	return nil
}

// listen connects to no other rank.
func listen(ctx context.Context, job *xnic.Job, die bool) error {
	fmt.Println("joined")
	if die {
		return nil
	}
	_, err := job.Recv(ctx, xnic.AnyPeer, 0, nil)
	return err
}

// ring passes a token that counts its hops.
func ring(ctx context.Context, job *xnic.Job) error {
	rank := job.Rank()
	size := job.Size()
	token := make([]byte, 8)
	for hop := rank; hop <= laps*size; hop += size {
		if hop > 0 {
			if _, err := job.Recv(ctx, (rank+size-1)%size, 0, token); err != nil {
				return err
			}
		}
		if got := binary.BigEndian.Uint64(token); got != uint64(hop) {
			return fmt.Errorf("rank %d: the token has made %d hops, want %d", rank, got, hop)
		}
		if hop < laps*size {
			binary.BigEndian.PutUint64(token, uint64(hop+1))
			if err := job.Send(ctx, (rank+1)%size, 0, token); err != nil {
				return err
			}
		}
	}
	return nil
}

func report(job *xnic.Job, words []string) error {
	host, hostErr := os.Hostname()
	dir, dirErr := os.Getwd()
	return errors.Join(hostErr, dirErr, json.NewEncoder(os.Stdout).Encode(map[string]any{
		"Rank": job.Rank(), "Size": job.Size(), "Laps": laps,
		"Host": host, "Dir": dir, "Note": os.Getenv("RANK_NOTE"), "Words": words,
		"XDPSent": job.Stats().Device.XDPSent, "XDPReceived": job.Stats().Device.XDPReceived,
	}))
}
