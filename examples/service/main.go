// Command service is a whole small service on package rpc, and a client that checks and times its replies.
//
//	xnic keygen -o key && export XNIC_KEY_FILE=key
//	service -cores 4 -metrics 127.0.0.1:9750 10.0.0.1:7400  # serves until SIGINT or SIGTERM
//	service -n 10000 10.0.0.2:0 10.0.0.1:7400               # calls it, and prints a histogram
//
// On SIGHUP the server reads its key file again. To restart it with no failed call, run the
// same command again, wait for its line "serving", and send the old process SIGTERM.
package main

import (
	"flag"
	"log"
	"time"
)

const (
	method     = "upper"
	maxRequest = 1024
	timeout    = 10 * time.Second // for a call, and for the last calls at a shutdown
)

func main() {
	log.SetFlags(0)
	cores := flag.Int("cores", 0, "how many cores the server uses; with this or XNIC_CORES, it shares its address with its successor")
	metricsAddr := flag.String("metrics", "", "the server serves Prometheus at http://`ADDR`/metrics")
	calls := flag.Int("n", 10000, "how many calls the client makes")
	flag.Parse()
	var err error
	switch {
	case flag.NArg() == 1:
		err = serve(flag.Arg(0), *cores, *metricsAddr)
	case flag.NArg() == 2 && *calls > 0:
		err = runClient(flag.Arg(0), flag.Arg(1), *calls)
	default:
		log.Fatal("usage: service [-cores N] [-metrics ADDR] ADDR\n       service [-n CALLS] ADDR SERVER")
	}
	if err != nil {
		log.Fatal(err)
	}
}
