package apitest

import (
	"context"
	"errors"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestEveryRankLearnsWhyOneCannotJoin(t *testing.T) {
	outsideTable(t, "one rank has a bad device or address", func(t *T) {
		for want, odd := range map[string]xnic.Config{
			"tin-can":           {Device: "tin-can"},
			"Config.Key differ": {Key: testKey},
			"192.0.2.1":         {Addr: "192.0.2.1:0"},
		} {
			l := newLauncher(t, 3)
			_, errs := l.join(func(rank int) xnic.Config { return []xnic.Config{{}, {}, odd}[rank] })
			wantMention(t, errs[0], "rank 2 cannot join", want)
			wantMention(t, errs[1], "rank 2 cannot join", want)
			wantMention(t, errs[2], want)
			for _, served := range l.served {
				check(t, served())
			}
		}
	})
}

func TestFourBarriersLetARankSendAsSoonAsItHasJoined(t *testing.T) {
	eachTransport(t, func(t *T) {
		const size = 8
		l := newLauncher(t, size)
		ctx := after(t, waitLimit)
		l.joined = func(job *xnic.Job) error { return exchangeWithNext(ctx, job) }
		jobs, errs := l.join(same(xnic.Config{}))
		check(t, errors.Join(errs...))
		wantEqual(t, "the number of barriers", l.fences.Load(), 4)
		for _, job := range jobs {
			s := job.Stats()
			if t.on(sharedMemory) && (s.Shared.Received == 0 || s.Link.PacketsSent > 0) {
				t.Errorf("rank %d missed the shared memory: %+v", job.Rank(), s)
			}
		}
	})
}

func TestALauncherWithoutPMIIsNotTakenForNone(t *testing.T) {
	outsideTable(t, "no endpoint opens", func(t *T) {
		t.Setenv("OMPI_COMM_WORLD_SIZE", "4")
		t.Setenv("OMPI_COMM_WORLD_RANK", "1")
		wantMention(t, errorOf(joinAlone(t)), "4 ranks", "XNIC_RENDEZVOUS")
	})
}

func TestEachJobHasAKeyOfItsOwn(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn("each job has a lab of its own, so one cannot dial the other", afXDP)
		config := xnic.Config{Key: testKey}
		first := newJob(t, 2, config)
		second := newJob(t, 2, config)
		ctx := after(t, waitLimit)
		check(t, first[0].Send(ctx, 1, 1, nil))
		wantError(t, errorOf(first[0].Connect(ctx, second[1].Addr())), xnic.ErrWrongKey)
		wantError(t, errorOf(open(t, config).Connect(ctx, second[1].Addr())), xnic.ErrWrongKey)
	})
}

func exchangeWithNext(ctx context.Context, job *xnic.Job) error {
	if err := job.Send(ctx, (job.Rank()+1)%job.Size(), 1, nil); err != nil {
		return err
	}
	return errorOf(job.Recv(ctx, (job.Rank()+job.Size()-1)%job.Size(), 1, nil))
}
