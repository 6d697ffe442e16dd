//go:build linux && !portable

package apitest

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

func TestALongAllgathervTakesTheRingOnCrowdedHosts(t *testing.T) {
	outsideTable(t, "it places ranks on hosts", func(t *T) {
		l := labtest.New(t, lab.Config{})
		ctx := after(t, waitLimit)
		jobs, errs := labJob(t, l, overUDP, 0, 0, 0, 1, 1, 1)
		check(t, errors.Join(errs...))
		for count, wantRounds := range map[int]uint64{2: 3, 5000: 5} {
			onEach(t, jobs, func(job *xnic.Job) error {
				before := job.Stats().Collectives.Rounds
				r, got, want := startCollective(job.Group, plan.Allgatherv, count)
				_, err := r.Wait(ctx)
				if rounds := job.Stats().Collectives.Rounds - before; err != nil || rounds != wantRounds || !slices.Equal(got, want) {
					return fmt.Errorf("blocks of up to %d numbers are wrong after %d rounds, of %d: %w",
						count, rounds, wantRounds, err)
				}
				return nil
			})
		}
		onEach(t, jobs, (*xnic.Job).Close)
	})
}
