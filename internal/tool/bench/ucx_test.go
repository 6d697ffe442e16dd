package bench

import (
	"math"
	"strings"
	"testing"
)

const (
	ucxNames   = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
	ucxFigures = "2000,0.140,0.150,0.145,50.86,52.52,6666667,6884373\n"
	ucxLog     = "[1798734284.758908] [host:21184:0]  parser.c:1905 UCX  WARN  unused variables: UCX_A,UCX_B\n"
)

var ucxOutputs = map[string]ucxOutcome{
	ucxNames + ucxFigures: {0.14, 6884373},
	ucxLog + ucxNames + ucxLog + "\n" + ucxFigures + ucxLog:   {0.14, 6884373},
	strings.ReplaceAll(ucxNames+ucxFigures, "\n", "\r\n"):     {0.14, 6884373},
	ucxNames + "   4,0.151,400000.000,400000.000,640,640,2,2": {0.151, 2.5},

	"":                               {},
	ucxLog:                           {},
	ucxNames:                         {},
	ucxFigures:                       {},
	ucxNames + "2000,0.140,0.145":    {},
	ucxNames + "1,nan,1,1,1,1,1,1":   {},
	ucxNames + "1,1,0,0,1,1,inf,inf": {},
	"iterations,other\n1,2\n":        {},
}

func TestParseUCX(t *testing.T) {
	for output, want := range ucxOutputs {
		if got, err := parseUCX(output); got != want || (err != nil) != (want == ucxOutcome{}) {
			t.Errorf("%q gave %v, %v; want %v", output, got, err, want)
		}
	}
}

func FuzzParseUCX(f *testing.F) {
	for output := range ucxOutputs {
		f.Add(output)
	}
	f.Fuzz(func(t *testing.T, output string) {
		got, err := parseUCX(output)
		if err != nil {
			return
		}
		if !(got.median > 0 && got.rate > 0) || math.IsInf(got.median+got.rate, 0) {
			t.Errorf("accepted %v", got)
		}
		if logged, _ := parseUCX(ucxLog + output + "\n" + ucxLog); logged != got {
			t.Errorf("log lines turn %v into %v", got, logged)
		}
	})
}
