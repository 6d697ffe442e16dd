package apitest

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/model"
)

// profileFile returns that of a path on which only the given costs count.
func profileFile(t testing.TB, eagerLimit int, costs model.LogGP) string {
	profile := model.Assumed()
	profile.EagerLimit = eagerLimit
	profile.Copy = 0
	profile.SharedMemory = costs.Path(eagerLimit)
	text, err := profile.Text()
	check(t, err)
	name := filepath.Join(t.TempDir(), "profile.json")
	check(t, os.WriteFile(name, text, 0o600))
	return name
}

func TestAProfileSetsTheEagerLimit(t *testing.T) {
	eachTransport(t, func(t *T) {
		// Both are more than a packet on loopback holds, and they lie on either side of the default.
		for _, limit := range []int{20 << 10, model.MaxEagerLimit} {
			t.Run(strconv.Itoa(limit), func(t *T) {
				t.Setenv("XNIC_PROFILE", profileFile(t, limit, model.LogGP{}))
				a, b := pair(t)
				before := a.Stats().Messages
				transfer(a, b, limit)
				wantEqual(t, "rendezvous at it", a.Stats().Messages.RendezvousSent-before.RendezvousSent, 0)
				transfer(a, b, limit+1)
				wantEqual(t, "the limit", a.Info().EagerLimit, limit)
				wantEqual(t, "rendezvous above it", a.Stats().Messages.RendezvousSent-before.RendezvousSent, 1)
			})
		}
	})
}

func TestTheProfileOfRankZeroPicksForAll(t *testing.T) {
	outsideTable(t, "its profiles describe ranks on one host", func(t *T) {
		latency := profileFile(t, 4096, model.LogGP{Latency: 1e6})
		bytes := profileFile(t, 4096, model.LogGP{GapPerByte: 1e6})
		// Among four ranks, recursive doubling has two rounds, and the algorithms with fewer bytes have more.
		for profile, doubles := range map[string]bool{latency: true, bytes: false} {
			files := []string{profile, latency, bytes, "", "/no/such/file"}
			jobs, errs := newLauncher(t, len(files)).join(func(rank int) xnic.Config { return xnic.Config{Profile: files[rank]} })
			check(t, errors.Join(errs...))
			ctx := after(t, waitLimit)
			onEach(t, jobs, func(job *xnic.Job) error {
				four, err := job.Split(ctx, job.Rank()/4, 0)
				if err != nil || four.Size() != 4 {
					return err
				}
				before := job.Stats().Collectives.Rounds
				sums := []int64{1, 1, 1, 1}
				err = xnic.Allreduce(ctx, four, sums, sums, xnic.Sum)
				rounds := job.Stats().Collectives.Rounds - before
				if (rounds == 2) != doubles || sums[3] != 4 || job.Info().EagerLimit != 4096 {
					t.Errorf("rank %d got %v in %d rounds, with %+v", job.Rank(), sums, rounds, job.Info())
				}
				return err
			})
		}
	})
}

func TestABadProfileIsRefused(t *testing.T) {
	outsideTable(t, "no endpoint opens", func(t *T) {
		err := openError(xnic.Config{Key: testKey, Profile: "/dev/zero"})
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "XNIC_PROFILE", "/dev/zero", "at most")
		_, errs := newLauncher(t, 2).join(same(xnic.Config{Profile: "/no/such/file"}))
		wantMention(t, errs[1], "rank 0 cannot join", "/no/such/file")
	})
}
