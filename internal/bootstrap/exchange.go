// Package bootstrap brings the ranks of a job together through their launcher: they
// agree on a key and a network, and learn each other's addresses.
//
// Each step is a report from every rank to rank 0, and its verdict. So a rank makes
// a handful of requests however large the job is, and a rank that cannot go on makes
// every rank fail with its reason, instead of leaving them in a barrier.
package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/xnic-net/xnic/internal/secret"
)

// A Store is a launcher's store of values. What is put can be got after a barrier.
type Store interface {
	Rank() int
	Size() int
	PutBytes(ctx context.Context, key string, value []byte) error
	GetBytes(ctx context.Context, key string) ([]byte, error)
	Barrier(ctx context.Context) error
}

// Alone returns the store of a job of one rank that has no launcher.
func Alone() Store { return alone{} }

type alone map[string][]byte

func (alone) Rank() int                     { return 0 }
func (alone) Size() int                     { return 1 }
func (alone) Barrier(context.Context) error { return nil }

func (a alone) PutBytes(_ context.Context, key string, value []byte) error {
	a[key] = value
	return nil
}

func (a alone) GetBytes(_ context.Context, key string) ([]byte, error) { return a[key], nil }

// A Failure is an error that every rank returns from the same step, so the store is
// still in order.
type Failure struct{ error }

func (f Failure) Unwrap() error { return f.error }

// An outcome is a value, or the reason why there is none.
type outcome[T report | verdict] struct {
	Value   T      `json:"v,omitzero"`
	Trouble string `json:"e,omitempty"`
}

type (
	report  interface{ card | station }
	verdict interface{ plan | Roster }
)

// confer is one step: every rank reports mine or its trouble, rank 0 decides, and
// all return the verdict.
func confer[R report, V verdict](ctx context.Context, s Store, step string, mine R, trouble error, decide func([]R) (V, error)) (decision V, err error) {
	if err := put(ctx, s, key(step, s.Rank()), mine, trouble); err != nil {
		return decision, err
	}
	if err := s.Barrier(ctx); err != nil {
		return decision, err
	}
	if s.Rank() == 0 {
		reports, refusal := gather[R](ctx, s, step)
		if refusal == nil {
			decision, refusal = decide(reports)
		}
		if err := put(ctx, s, step, decision, refusal); err != nil {
			return decision, err
		}
	}
	if err := s.Barrier(ctx); err != nil {
		return decision, err
	}
	result, err := get[V](ctx, s, step)
	switch {
	case err != nil:
		return decision, err
	case trouble != nil:
		return decision, Failure{trouble}
	case result.Trouble != "":
		return decision, Failure{errors.New(result.Trouble)}
	}
	return result.Value, nil
}

func gather[R report](ctx context.Context, s Store, step string) ([]R, error) {
	reports := make([]R, s.Size())
	for rank := range reports {
		result, err := get[R](ctx, s, key(step, rank))
		if err != nil {
			return nil, fmt.Errorf("rank %d has not joined; every rank must run the same release of xnic: %w", rank, err)
		}
		if result.Trouble != "" {
			return nil, fmt.Errorf("rank %d cannot join: %s", rank, result.Trouble)
		}
		reports[rank] = result.Value
	}
	return reports, nil
}

func key(step string, rank int) string { return step + "-" + strconv.Itoa(rank) }

func put[T report | verdict](ctx context.Context, s Store, key string, value T, trouble error) error {
	result := outcome[T]{Value: value}
	if trouble != nil {
		result = outcome[T]{Trouble: secret.Hide(trouble).Error()} // the launcher may carry it in the clear
	}
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return s.PutBytes(ctx, key, text)
}

func get[T report | verdict](ctx context.Context, s Store, key string) (result outcome[T], err error) {
	text, err := s.GetBytes(ctx, key)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(text, &result)
	return result, err
}
