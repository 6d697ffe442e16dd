package apitest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/internal/rendezvous"
)

// A meeting starts ranks that have no PMI, in this process and on loopback.
type meeting struct {
	t      *testing.T
	ctx    context.Context
	addr   string
	config xnic.Config
	// variables have spaces between them, and the last of a name counts.
	variables string
}

func newMeeting(t *testing.T, size int) meeting {
	// Endpoints on port 0 take 127.0.0.1, so none gets this address meanwhile.
	conn, err := net.ListenPacket("udp", "127.0.0.2:0")
	check(t, err)
	defer conn.Close()
	addr := conn.LocalAddr().String()
	variables := fmt.Sprintf("XNIC_RENDEZVOUS=%s XNIC_SIZE=%d", addr, size)
	return meeting{t: t, ctx: after(t, waitLimit), addr: addr, config: xnic.Config{Key: testKey}, variables: variables}
}

func (m meeting) with(variables string) meeting {
	m.variables += " " + variables
	return m
}

func (m meeting) getenv(name string) (value string) {
	for variable := range strings.FieldsSeq(m.variables) {
		if rest, found := strings.CutPrefix(variable, name+"="); found {
			value = rest
		}
	}
	return value
}

func (m meeting) join(rank int) (*xnic.Job, error) {
	joined, err := hooks.JoinWithoutPMI(m.ctx, m.config, m.with(fmt.Sprint("XNIC_RANK=", rank)).getenv)
	job := joined.(*xnic.Job)
	if job != nil {
		m.t.Cleanup(func() { _ = job.Abort(0, "the test has ended") })
	}
	return job, err
}

// start has ranks join at once. The function waits for their results.
func (m meeting) start(ranks ...int) func() ([]*xnic.Job, []error) {
	jobs := make([]*xnic.Job, len(ranks))
	errs := make([]error, len(ranks))
	var group sync.WaitGroup
	for i, rank := range ranks {
		group.Go(func() { jobs[i], errs[i] = m.join(rank) })
	}
	return func() ([]*xnic.Job, []error) {
		group.Wait()
		return jobs, errs
	}
}

func (m meeting) form(ranks ...int) []*xnic.Job {
	m.t.Helper()
	jobs, errs := m.start(ranks...)()
	check(m.t, errors.Join(errs...))
	return jobs
}

// refused returns the error of a rank that must not get in.
func (m meeting) refused(rank int) error { return errorOf(m.join(rank)) }

func wantAllMention(t *testing.T, errs []error, words ...string) {
	t.Helper()
	for _, err := range errs {
		wantMention(t, err, words...)
	}
}

func (m meeting) exchangeAndClose(job *xnic.Job) error {
	return errors.Join(exchangeWithNext(m.ctx, job), job.Close())
}

func TestRanksMeetWithoutPMI(t *testing.T) {
	const size = 24
	m := newMeeting(t, size)
	var ranks []int
	for rank := range size {
		ranks = append(ranks, size-1-rank)
	}
	jobs := m.form(ranks...)
	for i, job := range jobs {
		wantEqual(t, "the rank", job.Rank(), ranks[i])
		wantEqual(t, "the size", job.Size(), size)
	}
	id, _ := jobs[0].PeerKeyID(jobs[0].Self())
	if id == xnic.KeyIDOf(testKey) || id == (xnic.KeyID{}) {
		t.Errorf("the job's key has the id %v, and so is not fresh", id)
	}
	onEach(t, jobs, m.exchangeAndClose)
}

func TestOneJobFollowsAnotherAtAnAddress(t *testing.T) {
	m := newMeeting(t, 3)
	var ranks []func() error
	for rank := range 3 {
		ranks = append(ranks, inBackground(func() error {
			for range 5 {
				job, err := m.join(rank)
				if err == nil {
					err = m.exchangeAndClose(job)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}))
	}
	for _, wait := range ranks {
		check(t, wait())
	}
}

func TestMissingRanksAreNamed(t *testing.T) {
	t.Parallel()
	m := newMeeting(t, 5)
	leader := m.start(0)
	// A rank that gives up before rank 0 listens has no effect on it.
	var err error
	for m.ctx.Err() == nil && (err == nil || strings.Contains(err.Error(), "rank 0")) {
		err = m.with("XNIC_JOIN_TIMEOUT=200ms").refused(2)
	}
	wantError(t, err, context.DeadlineExceeded)
	_, errs := leader()
	wantAllMention(t, append(errs, err), "1, 3-4 of 5 are missing", m.addr, "XNIC_JOIN_TIMEOUT")

	m.config.PeerTimeout = 100 * time.Millisecond
	err = m.refused(1)
	wantError(t, err, context.DeadlineExceeded)
	wantMention(t, err, "rank 0 of 5 is missing", m.addr)
}

func TestADoubledRankIsNamed(t *testing.T) {
	for rank := range 2 {
		t.Run(fmt.Sprint(rank), func(t *testing.T) {
			t.Parallel()
			m := newMeeting(t, 3)
			_, errs := m.start(0, 1, rank)()
			wantAllMention(t, errs, fmt.Sprintf("rank %d has come to %s twice", rank, m.addr), "2 of 3")
		})
	}
}

func TestRanksThatDisagreeOnTheSizeAreNamed(t *testing.T) {
	t.Parallel()
	m := newMeeting(t, 2)
	leader := m.start(0)
	err := m.with("XNIC_SIZE=3").refused(1)
	_, errs := leader()
	wantAllMention(t, append(errs, err), "two jobs", "of 2 ranks, with rank 0", "of 3 ranks, with rank 1", "XNIC_SIZE")
}

func TestAnotherJobAtTheAddressIsNamedAndDoesNoHarm(t *testing.T) {
	m := newMeeting(t, 2).with("XNIC_JOB_ID=ours")
	other := m.with("XNIC_JOB_ID=theirs")
	otherKey := m
	otherKey.config.Key = xnic.NewKey()

	leader := m.start(0)
	for _, rank := range []int{1, 0} { // Rank 1 waits until our rank 0 listens.
		wantMention(t, other.refused(rank), "two jobs", m.addr, `"ours"`, `"theirs"`)
		wantError(t, otherKey.refused(rank), xnic.ErrWrongKey)
	}
	jobs := m.form(1)
	first, errs := leader()
	check(t, errs[0])

	for rank := range 2 {
		wantMention(t, m.refused(rank), fmt.Sprintf("rank %d has come to %s twice", rank, m.addr), "two jobs")
	}
	onEach(t, append(first, jobs...), m.exchangeAndClose)
}

func TestJobsThatHashToOnePortBothRun(t *testing.T) {
	m := newMeeting(t, 2).with("XNIC_RENDEZVOUS= SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=127.0.0.2 XNIC_RANK=0")
	byPort := map[uint16]meeting{}
	for id := 0; ; id++ {
		second := m.with(fmt.Sprint("SLURM_JOB_ID=", id))
		place, err := rendezvous.Locate(second.getenv)
		check(t, err)
		if first, taken := byPort[place.Ports[0]]; taken {
			onEach(t, append(first.form(0, 1), second.form(0, 1)...), m.exchangeAndClose)
			return
		}
		byPort[place.Ports[0]] = second
	}
}

func TestEveryRankAtARendezvousLearnsWhyOneCannotJoin(t *testing.T) {
	m := newMeeting(t, 3)
	others := m.start(0, 1)
	m.config.Device = "tin-can"
	wantError(t, m.refused(2), xnic.ErrInvalid)
	_, errs := others()
	wantAllMention(t, errs, "rank 2 cannot join", "tin-can")
}

func TestARendezvousNeedsAKey(t *testing.T) {
	m := newMeeting(t, 2)
	m.config.Key = nil
	wantError(t, m.refused(1), xnic.ErrNoKey)
}

// No rank has connected to another, so only the rendezvous can end the receives.
func TestAbortWithoutALauncherFailsAllRanks(t *testing.T) {
	for aborter := range 2 {
		m := newMeeting(t, 3)
		errs := tryEach(m.form(0, 1, 2), func(job *xnic.Job) error {
			if job.Rank() == aborter {
				return job.Abort(7, "out of cheese")
			}
			return errorOf(job.Recv(m.ctx, xnic.AnyPeer, 1, nil))
		})
		wantAllMention(t, errs, fmt.Sprintf("rank %d aborted the job with code 7: out of cheese", aborter))
		wantError(t, errs[2], xnic.ErrPeerLost)
	}
}
