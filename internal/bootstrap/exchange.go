// Package bootstrap brings the ranks of a job together through their launcher: they
// agree on a key and a network, and learn each other's addresses.
//
// Each step is a report from every rank to rank 0, and rank 0's decision. So a rank makes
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
type outcome[T report | decision] struct {
	Value T      `json:"v,omitzero"`
	Err   string `json:"e,omitempty"`
}

type (
	report   interface{ hello | listener }
	decision interface{ plan | Ranks }
)

// exchange is one step. Every rank reports mine, or ownErr if that is set. Rank 0 decides, and all return its decision.
func exchange[R report, D decision](
	ctx context.Context, s Store, step string, mine R, ownErr error, decide func([]R) (D, error),
) (value D, err error) {
	if err := put(ctx, s, key(step, s.Rank()), mine, ownErr); err != nil {
		return value, err
	}
	if err := s.Barrier(ctx); err != nil {
		return value, err
	}
	if s.Rank() == 0 {
		reports, refusal := gather[R](ctx, s, step)
		if refusal == nil {
			value, refusal = decide(reports)
		}
		if err := put(ctx, s, step, value, refusal); err != nil {
			return value, err
		}
	}
	if err := s.Barrier(ctx); err != nil {
		return value, err
	}
	result, err := get[D](ctx, s, step)
	switch {
	case err != nil:
		return value, err
	case ownErr != nil:
		return value, Failure{error: ownErr}
	case result.Err != "":
		return value, Failure{error: errors.New(result.Err)}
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
		if result.Err != "" {
			return nil, fmt.Errorf("rank %d cannot join: %s", rank, result.Err)
		}
		reports[rank] = result.Value
	}
	return reports, nil
}

func key(step string, rank int) string { return step + "-" + strconv.Itoa(rank) }

func put[T report | decision](ctx context.Context, s Store, key string, value T, ownErr error) error {
	result := outcome[T]{Value: value}
	if ownErr != nil {
		result = outcome[T]{Err: secret.Hide(ownErr).Error()} // the launcher may carry it in the clear
	}
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return s.PutBytes(ctx, key, text)
}

func get[T report | decision](ctx context.Context, s Store, key string) (result outcome[T], err error) {
	text, err := s.GetBytes(ctx, key)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(text, &result)
	return result, err
}
