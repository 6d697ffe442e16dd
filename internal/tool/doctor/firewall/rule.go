package firewall

import (
	"bytes"
	"encoding/binary"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

var noMatch = expr.Verdict{Kind: expr.VerdictContinue}

// evaluate runs one rule. A condition loads a value and then tests it, so one register is enough.
func (d Datagram) evaluate(rule []expr.Any) expr.Verdict {
	var register []byte // nil while its value is unknown
	for _, e := range rule {
		switch e := e.(type) {
		case *expr.Counter, *expr.Log:
		case *expr.Meta, *expr.Payload, *expr.Ct:
			register = d.load(e)
		case *expr.Bitwise:
			register = mask(register, e)
		case *expr.Cmp:
			if !compare(register, e.Op, e.Data) {
				return noMatch
			}
		case *expr.Range:
			within := compare(register, expr.CmpOpGte, e.FromData) && compare(register, expr.CmpOpLte, e.ToData)
			if register == nil || within != (e.Op == expr.CmpOpEq) {
				return noMatch
			}
		case *expr.Verdict:
			return *e
		case *expr.Reject:
			return expr.Verdict{Kind: expr.VerdictDrop}
		case *expr.Target:
			if e.Name == "REJECT" {
				return expr.Verdict{Kind: expr.VerdictDrop}
			}
		default:
			return noMatch
		}
	}
	return noMatch
}

// load returns nil for what the datagram does not determine.
func (d Datagram) load(e expr.Any) []byte {
	switch e := e.(type) {
	case *expr.Ct:
		if e.Key == expr.CtKeySTATE {
			return binary.NativeEndian.AppendUint32(nil, expr.CtStateBitNEW)
		}
	case *expr.Payload:
		header := d.header(e.Base)
		if end := uint64(e.Offset) + uint64(e.Len); end <= uint64(len(header)) {
			return header[e.Offset:end]
		}
	case *expr.Meta:
		switch e.Key {
		case expr.MetaKeyIIF:
			return binary.NativeEndian.AppendUint32(nil, uint32(d.Index))
		case expr.MetaKeyIIFNAME:
			name := make([]byte, unix.IFNAMSIZ)
			copy(name, d.Interface)
			return name
		case expr.MetaKeyNFPROTO:
			return []byte{byte(d.family())}
		case expr.MetaKeyL4PROTO:
			return []byte{unix.IPPROTO_UDP}
		}
	}
	return nil
}

// header returns the fields that rules look at, each at its place.
func (d Datagram) header(base expr.PayloadBase) []byte {
	const hopLimit = 64
	addresses := append(d.From.AsSlice(), d.To.Addr().AsSlice()...)
	switch {
	case base == expr.PayloadBaseTransportHeader:
		port := binary.BigEndian.AppendUint16(nil, d.To.Port())
		return append(port, port...)
	case base != expr.PayloadBaseNetworkHeader:
		return nil
	case d.From.Is4():
		return append([]byte{0: 0x45, 8: hopLimit, 9: unix.IPPROTO_UDP, 11: 0}, addresses...)
	}
	return append([]byte{0: 0x60, 6: unix.IPPROTO_UDP, 7: hopLimit}, addresses...)
}

func mask(register []byte, e *expr.Bitwise) []byte {
	if register == nil || len(e.Mask) != len(register) || len(e.Xor) != len(register) {
		return nil
	}
	masked := make([]byte, len(register))
	for i := range masked {
		masked[i] = register[i]&e.Mask[i] ^ e.Xor[i]
	}
	return masked
}

// compare looks at as many bytes as the operand has, which is how a rule matches a prefix.
func compare(register []byte, op expr.CmpOp, operand []byte) bool {
	if register == nil || len(register) < len(operand) {
		return false
	}
	order := bytes.Compare(register[:len(operand)], operand)
	switch op {
	case expr.CmpOpEq:
		return order == 0
	case expr.CmpOpNeq:
		return order != 0
	case expr.CmpOpLt:
		return order < 0
	case expr.CmpOpLte:
		return order <= 0
	case expr.CmpOpGt:
		return order > 0
	}
	return order >= 0
}
