package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type direction string

const (
	sealing direction = "seal"
	opening direction = "open"
)

// A kernel emits the function that seals, or opens, a batch with one instruction set.
//
// A body is cut into whole groups and a tail, which is at most a group long. Each number of vectors
// in the tail has its own code, so a short packet runs straight through and does no needless work.
type kernel struct {
	width
	direction direction
	set       instructionSet
	constants *constants

	byteSwap, increment operand.Op
	firstBlock          operand.Mem // the nonce with a counter of 1

	schedule            reg.Register
	packet              reg.Register // the current Packet
	source, destination reg.Register // the next group, or the tail
	remaining           reg.Register // the bytes from there to the body's end
	tailPowers          reg.Register // the power for the tail's first block
}

func emitKernel(d direction, set instructionSet, c *constants) {
	signature := "func(s *byte, batch []byte, headerLen, associatedLen int)"
	if d == opening {
		signature += " (unopened int)"
	}
	build.TEXT(string(d)+set.name(), build.NOSPLIT, signature)
	k := kernel{width: set.width(), direction: d, set: set, constants: c}
	k.byteSwap, k.increment = set.enter(c)
	k.firstBlock = build.AllocLocal(blockLen)
	k.schedule = argument("s")
	k.packet = build.Load(build.Param("batch").Base(), build.GP64())
	left := build.Load(build.Param("batch").Len(), build.GP64())
	build.TESTQ(left, left)
	build.JZ(operand.LabelRef("done"))

	build.Label("nextPacket")
	k.startPacket()
	k.body()
	k.finishPacket()
	build.ADDQ(operand.U8(packetSize), k.packet)
	build.DECQ(left)
	build.JNZ(operand.LabelRef("nextPacket"))

	build.Label("done")
	if d == opening {
		build.Store(left, build.Return("unopened"))
	}
	build.VZEROUPPER()
	build.RET()

	if d == opening {
		build.Label("forged")
		build.Comment("Leave neither the plaintext nor the right tag in the registers.")
		build.VZEROALL()
		build.JMP(operand.LabelRef("done"))
	}
}

func argument(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func (k *kernel) groupLen() int { return groupVectors * int(k.width) }

// vectorAt returns the address of the ith vector from base.
func (k *kernel) vectorAt(base reg.Register, i int) operand.Mem { return at(base, i*int(k.width)) }

// startPacket sets the pointers, the counters and the hash.
func (k *kernel) startPacket() {
	frame, plain := build.GP64(), build.GP64()
	k.remaining = build.GP64()
	build.MOVQ(at(k.packet, frameOffset), frame)
	build.MOVQ(at(k.packet, plainOffset), plain)
	build.MOVQ(at(k.packet, plainLenOffset), k.remaining)

	build.Comment("The nonce is the packet's number and its first byte.")
	upper := build.GP64()
	build.MOVBQZX(at(frame, 0), upper)
	build.VMOVQ(at(k.packet, numberOffset), xmm.reg(counter))
	build.VPINSRQ(operand.U8(1), upper, xmm.reg(counter), xmm.reg(counter))
	const counterOfOne = 56 // the lowest bit of the block's last byte
	build.BTSQ(operand.U8(counterOfOne), upper)
	build.VPINSRQ(operand.U8(1), upper, xmm.reg(counter), xmm.reg(temporary))
	build.VMOVDQU(xmm.reg(temporary), k.firstBlock)
	build.VPSHUFB(k.constants.byteSwap, xmm.reg(counter), xmm.reg(counter))
	k.spread(counter)
	build.VPADDD(k.constants.firstCounters, k.reg(counter), k.reg(counter))

	body := argument("headerLen")
	build.ADDQ(frame, body)
	if k.direction == sealing {
		k.source, k.destination = plain, body
	} else {
		k.source, k.destination = body, plain
	}

	build.Comment("The associated data is either nothing or the block before the body.")
	build.VPXOR(xmm.reg(hash), xmm.reg(hash), xmm.reg(hash))
	build.CMPQ(argument("associatedLen"), operand.U8(0))
	build.JE(operand.LabelRef("body"))
	build.VMOVDQU(at(body, -blockLen), xmm.reg(data))
	build.VPSHUFB(k.constants.byteSwap, xmm.reg(data), xmm.reg(data))
	build.VMOVDQU(powerAt(k.schedule, 1), xmm.reg(power))
	xmm.multiply()
	emitAll(xmm.reduction(k.constants))
	build.Label("body")
}

// body handles the whole groups and the tail. It leaves the sum unreduced.
func (k *kernel) body() {
	if k.direction == opening {
		k.groups(k.hashGroup(at(k.source, 0)))
		k.tail(nil)
		return
	}
	// A group cannot be hashed until it is encrypted, so it is hashed beside what follows it.
	hashPrevious := k.hashGroup(at(k.destination, -k.groupLen()))
	k.ifOnlyTailRemains("short")
	k.group(nil)
	k.groups(hashPrevious)
	k.tail(hashPrevious)
	build.JMP(operand.LabelRef("bodyDone"))
	build.Label("short")
	k.tail(nil)
	build.Label("bodyDone")
}

// groups handles whole groups until only the tail remains.
func (k *kernel) groups(hashing []step) {
	build.Label("nextGroup")
	k.ifOnlyTailRemains("groupsDone")
	k.group(hashing)
	build.JMP(operand.LabelRef("nextGroup"))
	build.Label("groupsDone")
}

func (k *kernel) ifOnlyTailRemains(label operand.LabelRef) {
	build.CMPQ(k.remaining, operand.U32(k.groupLen()))
	build.JBE(label)
}

// group encrypts or decrypts one whole group, and moves past it.
func (k *kernel) group(hashing []step) {
	states := k.nextCounters(groupVectors)
	k.allButLastRound(states, hashing)
	for i := range groupVectors {
		k.finishVector(i)
	}
	build.ADDQ(operand.U32(k.groupLen()), k.source)
	build.ADDQ(operand.U32(k.groupLen()), k.destination)
	build.SUBQ(operand.U32(k.groupLen()), k.remaining)
}

// hashGroup returns the steps that hash a whole group of ciphertext.
func (k *kernel) hashGroup(ciphertext operand.Mem) []step {
	powers := powerAt(k.schedule, groupVectors*k.blocks())
	var steps []step
	for i := range groupVectors {
		steps = append(steps, func() {
			k.move(ciphertext.Offset(i*int(k.width)), k.reg(data))
			k.hashVector(i, data, powers)
		})
	}
	return append(steps, k.reduction(k.constants)...)
}

// hashVector adds the ith vector of a group or a tail to the sum. The first takes the hash so far with it.
func (k *kernel) hashVector(i int, ciphertext vector, powers operand.Mem) {
	build.VPSHUFB(k.byteSwap, k.reg(ciphertext), k.reg(data))
	k.move(powers.Offset(i*int(k.width)), k.reg(power))
	if i > 0 {
		k.multiplyAdd()
		return
	}
	k.xor(k.reg(hash), k.reg(data), k.reg(data))
	k.multiply()
}

// nextCounters puts the next counter blocks in the first n states, and returns those.
func (k *kernel) nextCounters(n int) []vector {
	var states []vector
	for state := range vector(n) {
		build.VPSHUFB(k.byteSwap, k.reg(counter), k.reg(state))
		build.VPADDD(k.increment, k.reg(counter), k.reg(counter))
		states = append(states, state)
	}
	return states
}

// allButLastRound runs AES on the states, with a step of hashing after each round.
// It leaves the last round's key in roundKey.
func (k *kernel) allButLastRound(states []vector, hashing []step) {
	for round := range rounds {
		k.broadcast(roundKeyAt(k.schedule, round), roundKey)
		for _, state := range states {
			if round == 0 {
				k.xor(k.reg(roundKey), k.reg(state), k.reg(state))
			} else {
				build.VAESENC(k.reg(roundKey), k.reg(state), k.reg(state))
			}
		}
		if len(hashing) > 0 {
			hashing[0]()
			hashing = hashing[1:]
		}
	}
	emitAll(hashing)
	k.broadcast(roundKeyAt(k.schedule, rounds), roundKey)
}

// lastRound turns a state into output. The round ends by adding its key, so it can add the input too.
func (k *kernel) lastRound(state vector, input operand.Op) {
	k.xor(input, k.reg(roundKey), k.reg(temporary))
	build.VAESENCLAST(k.reg(temporary), k.reg(state), k.reg(state))
}

func (k *kernel) finishVector(i int) {
	k.lastRound(vector(i), k.vectorAt(k.source, i))
	k.move(k.reg(vector(i)), k.vectorAt(k.destination, i))
}

// tail handles what remains of the body, which is empty only if the body is.
// When sealing, pending hashes the group before the tail.
func (k *kernel) tail(pending []step) {
	build.Comment("The tail's last block takes the second power, since the block of lengths follows it.")
	padded := build.GP64()
	build.LEAQ(at(k.remaining, blockLen-1), padded)
	build.ANDQ(operand.I8(-blockLen), padded)
	k.tailPowers = build.GP64()
	build.LEAQ(powerAt(k.schedule, 1), k.tailPowers)
	build.SUBQ(padded, k.tailPowers)

	build.Comment("Find the last vector. The carry makes an empty tail count as one empty vector.")
	lastOffset, lastLen := build.GP64(), build.GP64()
	build.MOVQ(k.remaining, lastOffset)
	build.SUBQ(operand.U8(1), lastOffset)
	build.ADCQ(operand.U8(0), lastOffset)
	build.ANDQ(operand.I8(-k.width), lastOffset)
	build.MOVQ(k.remaining, lastLen)
	build.SUBQ(lastOffset, lastLen)
	k.set.beginLast(at(k.source, 0).Idx(lastOffset, 1), lastLen)

	done := newLabel("tailDone")
	for n := 1; n < groupVectors; n++ {
		longer := newLabel("longerTail")
		build.CMPQ(k.remaining, operand.U32(n*int(k.width)))
		build.JA(operand.LabelRef(longer))
		k.tailOf(n, pending)
		build.JMP(operand.LabelRef(done))
		build.Label(longer)
	}
	k.tailOf(groupVectors, pending)
	build.Label(done)
	k.set.endLast(at(k.destination, 0).Idx(lastOffset, 1), lastLen)
}

// tailOf handles a tail of n vectors, and computes tagMask beside it.
func (k *kernel) tailOf(n int, pending []step) {
	last := n - 1
	var hashing []step
	for i := range n {
		hashing = append(hashing, func() { k.hashTailVector(i, last) })
	}
	states := append(k.nextCounters(n), tagMask)
	build.VMOVDQU(k.firstBlock, xmm.reg(tagMask))
	if k.direction == opening {
		k.allButLastRound(states, hashing)
	} else {
		k.allButLastRound(states, pending)
	}
	build.VAESENCLAST(xmm.reg(roundKey), xmm.reg(tagMask), xmm.reg(tagMask))
	k.set.loadLast(k.vectorAt(k.source, last), data)
	for i := range last {
		k.finishVector(i)
	}
	k.lastRound(vector(last), k.reg(data))
	k.set.storeLast(vector(last), k.vectorAt(k.destination, last))
	if k.direction == sealing {
		emitAll(hashing)
	}
}

// hashTailVector hashes ciphertext from its state when sealing, and from the frame when opening.
// Past the body's end it is zero, so it does not matter what stands in for the powers there.
func (k *kernel) hashTailVector(i, last int) {
	ciphertext := data
	switch {
	case k.direction == sealing:
		ciphertext = vector(i)
		if i == last {
			k.set.trimLast(ciphertext)
		}
	case i == last:
		k.set.loadLast(k.vectorAt(k.source, i), data)
	default:
		k.move(k.vectorAt(k.source, i), k.reg(data))
	}
	k.hashVector(i, ciphertext, at(k.tailPowers, 0))
}

// finishPacket computes the tag, and stores or checks it.
func (k *kernel) finishPacket() {
	build.Comment("Hash the lengths in bits.")
	build.VMOVQ(at(k.packet, plainLenOffset), xmm.reg(data))
	build.VPINSRQ(operand.U8(1), argument("associatedLen"), xmm.reg(data), xmm.reg(data))
	build.VPSLLQ(operand.U8(3), xmm.reg(data), xmm.reg(data))
	build.VMOVDQU(powerAt(k.schedule, 1), xmm.reg(power))
	k.multiplyAdd()
	emitAll(k.reduction(k.constants))

	tag := xmm.reg(hash)
	build.VPSHUFB(k.constants.byteSwap, tag, tag)
	build.VPXOR(xmm.reg(tagMask), tag, tag)
	if k.direction == sealing {
		build.VMOVDQU(tag, at(k.destination, 0).Idx(k.remaining, 1))
		return
	}
	build.VPXOR(at(k.source, 0).Idx(k.remaining, 1), tag, tag)
	build.VPTEST(tag, tag)
	build.JNZ(operand.LabelRef("forged"))
}
