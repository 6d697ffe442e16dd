// Command frameworks measures grpc-go, net/http, hashicorp/raft and package rpc on xnic, in turn with the same on
// kernel TCP. Its tests run those libraries, unchanged, between lab hosts. It is a module of its own, so that programs
// that use xnic do not depend on them.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

// timeout bounds each step that has no deadline from the harness.
const timeout = 10 * time.Second

func main() {
	log.SetFlags(0)
	var err error
	if len(os.Args) == 2 && os.Args[1] == bench.WorkerCommand {
		err = bench.RunService(context.Background(), os.Stdin, os.Stdout, services)
	} else {
		err = run()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run() error {
	config := bench.Config{Progress: os.Stderr}
	var p plan
	pflag.StringSliceVar(&config.Workloads, "workloads", []string{bench.All}, "grpc, http1, http2, stream, rpc, mixed, rpc-grpc, raft or all")
	pflag.StringSliceVar(&config.Contenders, "contenders", []string{bench.All}, "xnic, baseline or all")
	pflag.StringSliceVar(&p.placements, "placements", []string{pinned, unpinned}, "pinned gives each side one CPU, and unpinned gives it both")
	pflag.IntSliceVar(&p.callers, "callers", nil, "the numbers of callers, in place of each workload's own")
	p.writeSizes = bench.Sizes{4 << 10, 32 << 10, 1 << 20}
	pflag.Var(&p.writeSizes, "sizes", "the sizes of a stream's writes")
	pflag.IntVar(&config.Rounds, "rounds", 5, "how many rounds to take the medians of")
	pflag.DurationVar(&config.Duration, "duration", 500*time.Millisecond, "time for each measurement in a round")
	pflag.StringVar(&config.Profiles, "cpuprofile", "", "write a CPU profile of each process into `DIR`")
	save := pflag.String("save", "", "also write the results to `FILE`, as JSON")
	pflag.Parse()
	if pflag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; see --help", pflag.Arg(0))
	}
	if config.Rounds < 1 || config.Duration <= 0 || slices.Min(slices.Concat(p.callers, p.writeSizes)) < 1 {
		return errors.New("rounds, duration, callers and sizes must be above zero")
	}
	matches, err := p.matches()
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	report, err := bench.Run(ctx, config, bench.Matches(matches))
	if err != nil {
		return err
	}
	fmt.Print(report)
	if *save == "" {
		return nil
	}
	encoded, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(*save, append(encoded, '\n'), 0o666)
}

// inBackground runs a server's loop, whose failure ends the process.
func inBackground(serve func() error) {
	go func() {
		if err := serve(); err != nil {
			log.Fatal(err)
		}
	}()
}
