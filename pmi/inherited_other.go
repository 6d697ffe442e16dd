//go:build !unix

package pmi

import "errors"

func checkInherited(int) error {
	return errors.New("this system passes no descriptors, so the launcher must set PMI_PORT")
}
