package congestion

const (
	// lossThreshold is the loss rate that BBR tolerates (section 5.5.10.2), here averaged over lossMemory packets.
	lossThreshold = 0.02
	lossMemory    = 256
	// With no sign of a queue, loss up to noiseLoss is ignored, since the average of a lower rate sometimes gets there.
	noiseLoss = 0.035
	// Above policedLoss even the least window of the draft is too much, as at a policer.
	policedLoss = 0.08
	// rareLoss is what one loss has faded to after a thousand packets.
	rareLoss = 1e-4
)

// A Position is a packet's place in a GSO batch.
type Position uint8

// The positions.
const (
	NoBatch Position = iota
	BatchFirst
	BatchRest
)

// A lossFilter measures the loss rate. A GSO batch that is lost whole is one event, and would look like
// heavy loss if its packets were counted. Such losses therefore have a rate of their own, among batches.
type lossFilter struct{ packets, batches lossRate }

// A lossRate is an exponential moving average.
type lossRate float64

func (r *lossRate) onArrival(weight lossRate) {
	if *r > 1e-6 { // Subnormal numbers are slow.
		*r -= *r * (weight / lossMemory)
	}
}

func (r *lossRate) onLoss() { *r += (1 - *r) / lossMemory }

func (f *lossFilter) rate() lossRate { return max(f.packets, f.batches) }

func (f *lossFilter) onDelivered(packets int, first Position) {
	f.packets.onArrival(lossRate(packets))
	switch first {
	case BatchFirst:
		f.batches.onArrival(1)
	case NoBatch: // Otherwise a connection that sends no more batches would keep their loss rate.
		f.batches.onArrival(lossRate(packets) / 4)
	}
}

func (f *lossFilter) onLost(p Position, withFirst bool) {
	if p == BatchFirst {
		f.batches.onLoss()
	} else if !withFirst {
		f.packets.onLoss()
	}
}

func (f *lossFilter) onLateArrival(packets int) {
	f.packets = max(f.packets-lossRate(packets)/lossMemory, 0)
	f.batches = max(f.batches-lossRate(packets)/lossMemory, 0)
}
