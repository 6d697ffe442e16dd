// Package model predicts how long messages and collectives take, from a profile of a
// network, and picks the algorithm of each collective. docs/model.md has the equations.
package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// Format is what a profile calls itself.
	Format = "xnic-profile"
	// Version rises only when an older reader would misread a file. New fields alone do not do that.
	Version = 1
	// MaxFileSize is far more than the largest valid profile needs.
	MaxFileSize = 1 << 20
	// MaxEagerLimit keeps an eager message well within a peer's largest window of credit.
	MaxEagerLimit = 256 << 10
)

// A Profile holds the costs of a cluster. At least one of its paths is there.
type Profile struct {
	Format     string `json:"format"`
	Version    int    `json:"version"`
	EagerLimit int    `json:"eager_limit"`
	// Copy is the time to copy a byte within a process, in nanoseconds.
	Copy         float64 `json:"copy_ns_per_byte"`
	Network      *Path   `json:"network,omitempty"`
	SharedMemory *Path   `json:"shared_memory,omitempty"`
}

// Load reads the profile in a file.
func Load(name string) (*Profile, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	p, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return p, nil
}

// Parse reads a profile, and ignores fields that it does not know.
func Parse(text []byte) (*Profile, error) {
	if len(text) > MaxFileSize {
		return nil, fmt.Errorf("a profile has at most %d bytes; xnic model fit makes one", MaxFileSize)
	}
	// The head is read alone, since another version may give any other field another type.
	var head struct {
		Format  string      `json:"format"`
		Version wholeNumber `json:"version"`
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	err = cmp.Or(err, decode(text, &head))
	switch {
	case err != nil:
		return nil, fmt.Errorf("this is no profile, such as xnic model fit makes: %w", err)
	case head.Format != Format || head.Version < 1:
		return nil, fmt.Errorf(`a profile has "format": %q and a "version"; xnic model fit makes one`, Format)
	case head.Version > Version:
		return nil, fmt.Errorf("the profile has version %d, and this xnic reads up to %d; upgrade xnic, or run its xnic model "+
			"fit", head.Version, Version)
	}
	var file fileProfile
	if err := decode(text, &file); err != nil {
		return nil, err
	}
	p, err := file.profile(int(head.Version))
	if err := cmp.Or(err, p.Check()); err != nil {
		return nil, err
	}
	return p, nil
}

// Check returns what is wrong with the figures, if anything.
func (p *Profile) Check() error {
	switch {
	case p.EagerLimit < 1 || p.EagerLimit > MaxEagerLimit:
		return fmt.Errorf("eager_limit is %d and must be from 1 to %d", p.EagerLimit, MaxEagerLimit)
	case p.Network == nil && p.SharedMemory == nil:
		return errors.New("a profile needs network, shared_memory or both")
	}
	return cmp.Or(checkTime("copy_ns_per_byte", p.Copy), p.Network.check("network"), p.SharedMemory.check("shared_memory"))
}

// Text returns the content of the profile's file.
func (p *Profile) Text() ([]byte, error) {
	text, err := json.MarshalIndent(p, "", "  ")
	return append(text, '\n'), err
}
