package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// These types are a profile as its file has it. They stand between the two because package
// json takes null for a number as zero, and refuses 1.0 for an integer. Tools write null
// for a figure that is not a number, and many write every number with a fraction.
type (
	fileProfile struct {
		EagerLimit   wholeNumber `json:"eager_limit"`
		Copy         number      `json:"copy_ns_per_byte"`
		Network      *filePath   `json:"network"`
		SharedMemory *filePath   `json:"shared_memory"`
	}
	filePath struct {
		Note            string      `json:"note"`
		Latency         number      `json:"latency_ns"`
		SendOverhead    number      `json:"send_overhead_ns"`
		ReceiveOverhead number      `json:"receive_overhead_ns"`
		Gap             number      `json:"gap_ns"`
		GapPerByte      number      `json:"gap_ns_per_byte"`
		OneWay          []filePiece `json:"one_way"`
		Exchange        []filePiece `json:"exchange"`
	}
	filePiece struct {
		From    wholeNumber `json:"from_bytes"`
		Time    number      `json:"ns"`
		PerByte number      `json:"ns_per_byte"`
	}

	number      float64
	wholeNumber int
)

func (n *number) UnmarshalJSON(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return wrongValue[number](text)
	}
	*n = number(value)
	return nil
}

func (n *wholeNumber) UnmarshalJSON(text []byte) error {
	exact, err := strconv.Atoi(string(text))
	if err == nil {
		*n = wholeNumber(exact)
		return nil
	}
	const maxExact = 1 << 53
	value, err := strconv.ParseFloat(string(text), 64)
	if err != nil || value != math.Trunc(value) || math.Abs(value) > maxExact {
		return wrongValue[wholeNumber](text)
	}
	*n = wholeNumber(value)
	return nil
}

func (p *filePiece) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return wrongValue[filePiece](text)
	}
	type fields filePiece // which lacks this method
	return json.Unmarshal(text, (*fields)(p))
}

// wrongValue returns the type of error to which package json adds the name of the field.
func wrongValue[T number | wholeNumber | filePiece](text []byte) error {
	return &json.UnmarshalTypeError{Value: fmt.Sprintf("%.40s", text), Type: reflect.TypeFor[T]()}
}

var kindNames = map[reflect.Kind]string{
	reflect.Float64: "a number", reflect.Int: "a whole number", reflect.String: "text in quotes",
	reflect.Slice: "a list in brackets", reflect.Struct: "an object in braces",
}

// decode is json.Unmarshal with errors that name a line or a field, and no type of Go's.
func decode[T any](text []byte, into *T) error {
	err := json.Unmarshal(text, into)
	if syntax, found := errors.AsType[*json.SyntaxError](err); found {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	if wrong, found := errors.AsType[*json.UnmarshalTypeError](err); found {
		return fmt.Errorf("%s: found %s where %s belongs", cmp.Or(wrong.Field, "the file"), wrong.Value, kindNames[wrong.Type.Kind()])
	}
	return err
}

// profile passes the figures, which are now plain numbers, through JSON once more.
func (f *fileProfile) profile(version int) (*Profile, error) {
	p := &Profile{Format: Format, Version: version}
	text, err := json.Marshal(f)
	return p, cmp.Or(err, json.Unmarshal(text, p))
}
