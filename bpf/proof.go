package bpf

import (
	"crypto/sha256"
	"encoding/base32"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// newProof makes what shows a holder that the caller is privileged, which a user id
// cannot: an empty XSKMAP, which the kernel creates only with CAP_NET_ADMIN.
//
// The holder may be an impostor, so the proof must be of no use to it. Hence it is
// not a program, which its bearer could attach, and it is named after the one socket
// that will accept it.
func newProof(to holder) (*ebpf.Map, error) {
	return ebpf.NewMap(&ebpf.MapSpec{Name: proofName(to), Type: ebpf.XSKMap, KeySize: 4, ValueSize: 4, MaxEntries: 1})
}

func proofName(to holder) string {
	digest := sha256.Sum256([]byte(to.name()))
	return base32.StdEncoding.EncodeToString(digest[:])[:unix.BPF_OBJ_NAME_LEN-1]
}

// proves reports whether a message is a proof that was made for this holder.
func proves(got *message, to holder) bool {
	proof, err := unpack(got, mapKind, ebpf.NewMapFromFD)
	if err != nil {
		return false
	}
	defer proof.Close()
	info, err := proof.Info()
	return err == nil && info.Type == ebpf.XSKMap && info.Name == proofName(to)
}
