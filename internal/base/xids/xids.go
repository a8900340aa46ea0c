// Package xids says what each of the driver's error codes means.
package xids

// A Class is what a code calls for.
type Class int

// The classes. Other has no known cure.
const (
	Other Class = iota
	Ignore
	RestartApp
	// MayReset is a reset that the driver may or may not need.
	MayReset
	Reset
	Reboot
)

// An Entry is what is known of a code. Its Meaning is a clause.
type Entry struct {
	Class   Class
	Meaning string
}

// Of returns the entry of any code.
func Of(code int) Entry {
	if known, ok := catalogue[code]; ok {
		return known
	}
	return Entry{Other, "a code that current drivers are not known to use"}
}

// catalogue holds the codes in use. Their classes follow the immediate actions in
// NVIDIA's Xid catalogue of October 2025. Where that names a workflow, 48 and 74
// are a reset, 45 follows the error before it, and 144 to 150 and 154 go by their text.
var catalogue = map[int]Entry{
	8:   {RestartApp, "a channel stayed busy for too long, and was stopped"},
	11:  {RestartApp, "a program sent commands for hardware that this GPU lacks"},
	13:  {RestartApp, "a kernel faulted, most often through a bug in the program"},
	14:  {Ignore, "an unused code that needs no action"},
	25:  {RestartApp, "a program sent a command that is not allowed"},
	31:  {RestartApp, "a program touched GPU memory that is not mapped for it"},
	32:  {RestartApp, "a program's command stream was invalid or damaged"},
	37:  {Ignore, "the firmware was asked for something that it cannot do"},
	38:  {Ignore, "the firmware's watchdog ran out"},
	39:  {RestartApp, "copy engine 0 faulted"},
	40:  {RestartApp, "copy engine 1 faulted"},
	41:  {RestartApp, "copy engine 2 faulted"},
	43:  {Ignore, "a program was stopped after a fault of its own"},
	44:  {Ignore, "the graphics engine faulted while it changed programs"},
	45:  {Ignore, "a program's work was cleaned up after a kill or another error"},
	46:  {Reset, "the GPU no longer gets on with its work"},
	48:  {Reset, "memory had an error that ECC could not correct"},
	54:  {Other, "a power cable of the board is not connected"},
	60:  {RestartApp, "the security engine faulted"},
	62:  {Reset, "the GPU's power controller has halted"},
	63:  {Ignore, "bad memory was noted, to be replaced at the next reset"},
	64:  {Reset, "bad memory could not be noted for replacement"},
	66:  {Ignore, "the driver touched a register that it may not"},
	67:  {Ignore, "the firmware refused a request of the driver"},
	68:  {RestartApp, "video decoder 0 faulted"},
	69:  {RestartApp, "a program used the graphics engine wrongly"},
	70:  {RestartApp, "copy engine 3 faulted"},
	71:  {RestartApp, "copy engine 4 faulted"},
	72:  {RestartApp, "copy engine 5 faulted"},
	74:  {Reset, "an NVLink has failed"},
	75:  {RestartApp, "copy engine 6 faulted"},
	76:  {RestartApp, "copy engine 7 faulted"},
	77:  {RestartApp, "copy engine 8 faulted"},
	78:  {Other, "a virtual GPU could not start, as when guest and host drivers do not match"},
	79:  {Reboot, "the GPU has fallen off the bus"},
	80:  {RestartApp, "commands were damaged on their way to the GPU"},
	82:  {RestartApp, "JPEG engine 0 faulted"},
	83:  {RestartApp, "video decoder 1 faulted"},
	84:  {RestartApp, "video decoder 2 faulted"},
	85:  {RestartApp, "copy engine 9 faulted"},
	86:  {RestartApp, "optical flow engine 0 faulted"},
	88:  {RestartApp, "video decoder 3 faulted"},
	89:  {RestartApp, "video decoder 4 faulted"},
	92:  {Ignore, "ECC is correcting errors at a high rate"},
	93:  {Ignore, "the GPU's flash memory has been written more often than planned"},
	94:  {RestartApp, "a memory error hit one program, and was kept from the others"},
	95:  {Reset, "a memory error could not be kept to one program"},
	96:  {RestartApp, "video decoder 5 faulted"},
	97:  {RestartApp, "video decoder 6 faulted"},
	98:  {RestartApp, "video decoder 7 faulted"},
	99:  {RestartApp, "JPEG engine 1 faulted"},
	100: {RestartApp, "JPEG engine 2 faulted"},
	101: {RestartApp, "JPEG engine 3 faulted"},
	102: {RestartApp, "JPEG engine 4 faulted"},
	103: {RestartApp, "JPEG engine 5 faulted"},
	104: {RestartApp, "JPEG engine 6 faulted"},
	105: {RestartApp, "JPEG engine 7 faulted"},
	106: {Ignore, "a test message from the management controller"},
	107: {Ignore, "a silent test message from the management controller"},
	108: {Ignore, "an unused code that needs no action"},
	109: {MayReset, "a change between programs timed out, which a program can cause"},
	110: {Reset, "the GPU has locked itself after a security fault"},
	119: {Reset, "the GPU's firmware (GSP) did not answer in time"},
	120: {Reset, "the GPU's firmware (GSP) has crashed"},
	121: {Ignore, "the link to the Grace CPU corrected an error"},
	126: {RestartApp, "copy engine 10 faulted"},
	127: {RestartApp, "copy engine 11 faulted"},
	128: {RestartApp, "copy engine 12 faulted"},
	129: {RestartApp, "copy engine 13 faulted"},
	130: {RestartApp, "copy engine 14 faulted"},
	131: {RestartApp, "copy engine 15 faulted"},
	132: {RestartApp, "copy engine 16 faulted"},
	133: {RestartApp, "copy engine 17 faulted"},
	134: {RestartApp, "copy engine 18 faulted"},
	135: {RestartApp, "copy engine 19 faulted"},
	136: {Reset, "an NVLink could not be brought up"},
	137: {Ignore, "a program reached over NVLink for memory that it may not use"},
	139: {RestartApp, "optical flow engine 1 faulted"},
	140: {Reset, "a memory error struck where the driver cannot recover from it"},
	141: {Ignore, "an error in CUDA's fast path"},
	142: {Other, "video encoder 3 faulted"},
	143: {Reset, "the GPU did not come up"},
	144: {Other, "an error in NVLink's SAW unit"},
	145: {Other, "an error in NVLink's routing layer"},
	146: {Other, "an error in NVLink's transport layer"},
	147: {Other, "an error in NVLink's TREX unit"},
	148: {Other, "an error in NVLink's control unit"},
	149: {Other, "an error in NVLink's physical link"},
	150: {Other, "an error in NVLink's management engine"},
	151: {Reboot, "the keys of confidential computing could not be changed"},
	152: {Ignore, "the deep learning accelerator touched memory that is not mapped"},
	153: {Ignore, "the deep learning accelerator timed out"},
	154: {Ignore, "the recovery that the driver asks for has changed"},
	155: {Reset, "software took an NVLink down"},
	156: {Reset, "a bad compute unit was noted, to be replaced at the next reset"},
	157: {Ignore, "a bad compute unit could not be replaced"},
	158: {Reset, "the GPU timed out beyond recovery"},
	159: {Other, "a request on the link to the CPU failed"},
	160: {Ignore, "a bad memory channel was noted for replacement"},
	161: {Ignore, "a bad memory channel could not be replaced"},
	162: {Other, "power smoothing works again"},
	163: {Other, "power smoothing was switched off"},
	164: {Other, "the power smoothing circuit is nearly worn out"},
	165: {Other, "the power smoothing circuit is worn out"},
	166: {Other, "confidential traffic came on an NVLink before encryption was ready"},
	167: {Other, "the PCIe link timed out"},
	168: {Other, "errors in protected memory have made the usable memory smaller"},
	169: {Other, "the security engine has halted"},
	170: {Other, "an NVLink raised an interrupt in confidential mode"},
	171: {Other, "the uncorrected error of an Xid 48 was in DRAM"},
	172: {Other, "the uncorrected error of an Xid 48 was in SRAM"},
	// The catalogue lacks these, which are from the source of driver 595.
	173: {Reboot, "the link to the Grace CPU has failed"},
	174: {Ignore, "a program was stopped without notice, to reset its channel"},
	175: {Reset, "the GPU's firmware (GSP) timed out through a fault of the memory subsystem"},
	176: {Other, "the PCIe link has too many corrected errors"},
}
