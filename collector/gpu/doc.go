// Package gpu is the model that all of gputl shares, and the Sampler that fills it.
//
// A [Source] knows how to talk to a driver. A [Sampler] reads a Source's GPUs
// side by side, lets them fail one by one, drops impossible values, and hands
// out the result as an immutable [Snapshot].
//
// A reading that the hardware does not give is absent, never zero: see [Optional].
package gpu
