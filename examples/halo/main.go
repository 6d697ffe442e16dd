// Command halo lets a plate cool. Each rank holds a strip of it, and exchanges its outer rows
// with its neighbours while it computes the inner ones.
//
//	xnic run -n 4 ./halo
package main

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/xnic-net/xnic"
)

const (
	rows, columns = 128, 512 // of each rank's strip
	steps         = 100
	rowTag        = 1
)

// A strip has a border. Its first and last rows are the halo: copies of the neighbours'
// outer rows. At the edge of the plate the border stays at zero.
type strip [rows + 2][columns + 2]float64

func main() {
	log.SetFlags(0)
	ctx := context.Background()
	job, err := xnic.Join(ctx, xnic.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := cool(ctx, job); err != nil {
		log.Print(err)
		log.Fatal(job.Abort(1, "the halo exchange failed"))
	}
	if err := job.Close(); err != nil {
		log.Fatal(err)
	}
}

func cool(ctx context.Context, job *xnic.Job) error {
	now := exact(job, 0)
	next := new(strip)
	for range steps {
		if err := step(ctx, job, now, next); err != nil {
			return err
		}
		now, next = next, now
	}
	worst := []float64{distance(now, exact(job, steps))}
	if err := xnic.Allreduce(ctx, job.Group, worst, worst, xnic.Max); err != nil {
		return err
	}
	if math.IsNaN(worst[0]) || worst[0] > 1e-12 {
		return fmt.Errorf("the plate is %g from the exact solution", worst[0])
	}
	if job.Rank() == 0 {
		fmt.Printf("%d ranks match the exact solution after %d steps\nrank 0 uses %s\n", job.Size(), steps, job.Info())
	}
	return nil
}

func step(ctx context.Context, job *xnic.Job, now, next *strip) error {
	above, below := neighbour(job, -1), neighbour(job, +1)
	// The receives come first, so that rows land in place. Until the wait, these four
	// rows are xnic's: the halo must not be read, nor the outer rows written.
	exchange := []xnic.Request{
		job.StartRecv(above, rowTag, xnic.Bytes(now[0][:])),
		job.StartRecv(below, rowTag, xnic.Bytes(now[rows+1][:])),
		job.StartSend(above, rowTag, xnic.Bytes(now[1][:])),
		job.StartSend(below, rowTag, xnic.Bytes(now[rows][:])),
	}
	for y := 2; y < rows; y++ {
		relax(now, next, y)
	}
	if err := xnic.WaitAll(ctx, exchange...); err != nil {
		return err
	}
	relax(now, next, 1)
	relax(now, next, rows)
	return nil
}

func neighbour(job *xnic.Job, direction int) int {
	if rank := job.Rank() + direction; 0 <= rank && rank < job.Size() {
		return rank
	}
	return xnic.NoPeer // Its sends and receives complete at once, and change nothing.
}

// relax sets each cell of a row to the mean of the four around it.
func relax(now, next *strip, y int) {
	for x := 1; x <= columns; x++ {
		next[y][x] = (now[y-1][x] + now[y+1][x] + now[y][x-1] + now[y][x+1]) / 4
	}
}

// exact returns this rank's strip after n steps, with no halo. The plate starts as half a
// sine wave each way, which a step only scales.
func exact(job *xnic.Job, n float64) *strip {
	dy, dx := math.Pi/float64(job.Size()*rows+1), math.Pi/(columns+1)
	scale := math.Pow((math.Cos(dy)+math.Cos(dx))/2, n)
	s := new(strip)
	for y := 1; y <= rows; y++ {
		for x := 1; x <= columns; x++ {
			s[y][x] = scale * math.Sin(float64(job.Rank()*rows+y)*dy) * math.Sin(float64(x)*dx)
		}
	}
	return s
}

func distance(a, b *strip) (worst float64) {
	for y := 1; y <= rows; y++ {
		for x := 1; x <= columns; x++ {
			worst = max(worst, math.Abs(a[y][x]-b[y][x]))
		}
	}
	return worst
}
