package health

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// A linkUnit is a part of NVLink 5 that reports errors. The first word of its
// Xid names it: in the low 10 bits before driver 575, and the low 7 since.
// The second word says which errors it had. All from NVIDIA's Xid catalogue.
type linkUnit struct {
	xid           int
	before, since uint32
	classify      func(subcode, status uint32) (class, bool)
}

var linkUnits = []linkUnit{
	{144, 0x021, 0x01, bits(0x12, 0x2d)},                         // SAW_MVB
	{145, 0x062, 0x03, bits(0, 1<<31)},                           // RLW_CTRL
	{145, 0x082, 0x04, bits(0xc0, 1<<31|0x33f)},                  // RLW_REMAP
	{145, 0x0a2, 0x05, bits(0x2, 1<<31|0x1)},                     // RLW_RSPCOL
	{145, 0x0c2, 0x06, bits(0, 1<<31|0xf)},                       // RLW_RXPIPE
	{145, 0x0e2, 0x07, bits(0x31, 1<<31|0xe)},                    // RLW_SRC_TRACK
	{145, 0x102, 0x08, bits(0x120002, 1<<31|0x10001)},            // RLW_TAGSTATE
	{146, 0x123, 0x09, bits(0x4, 1<<31|0x3)},                     // TLW_CTRL
	{146, 0x143, 0x0a, bits(0x4, 1<<31|0x3)},                     // TLW_RX_PIPE0
	{146, 0x143, 0x0b, bits(0x4, 1<<31|0x3)},                     // TLW_RX_PIPE1
	{146, 0x163, 0x0c, bits(0x4, 1<<31|0x3)},                     // TLW_TX_PIPE0
	{146, 0x163, 0x0d, bits(0x4, 1<<31|0x3)},                     // TLW_TX_PIPE1
	{147, 0x184, 0x0e, bits(0, 1<<31|0x1)},                       // TREX
	{148, 0x005, 0x0f, bits(0, 1<<31)},                           // NVLPW_CTRL
	{149, 0x006, 0x18, oneOf([]uint32{0}, nil)},                  // NETIR_INT
	{149, 0x226, 0x13, oneOf(nil, []uint32{0, 1, 2, 3})},         // NETIR_BER_EVENT
	{149, 0x246, 0x14, oneOf([]uint32{1, 4, 5, 7}, []uint32{3})}, // NETIR_MFDE_EVENT
	{149, 0x1c6, 0x11, linkDown},                                 // NETIR_LINK_DOWN
	{150, 0x000, 0x00, oneOf([]uint32{0}, nil)},                  // MSE_WATCHDOG
}

// bits is for a status with a bit for each error. The harmless ones include
// those for which the catalogue defers to Xid 154, which speaks for itself.
func bits(fatal, harmless uint32) func(_, _ uint32) (class, bool) {
	return func(subcode, status uint32) (class, bool) {
		if status&fatal != 0 {
			return reset, subcode == 0
		}
		return ignore, subcode == 0 && status != 0 && status&^harmless == 0
	}
}

// oneOf is for a status that is a number.
func oneOf(fatal, harmless []uint32) func(_, _ uint32) (class, bool) {
	return func(subcode, status uint32) (class, bool) {
		if slices.Contains(fatal, status) {
			return reset, subcode == 0
		}
		return ignore, subcode == 0 && slices.Contains(harmless, status)
	}
}

// linkDown goes by why the link went down. Two reasons need nothing, though their lines say "Fatal".
func linkDown(subcode, _ uint32) (class, bool) {
	if subcode == 0x26 || subcode == 0x28 {
		return ignore, true
	}
	return reset, slices.Contains([]uint32{0, 1, 2, 4, 0xa, 0xf, 0x10, 0x11, 0x12, 0x15, 0x16, 0x20, 0x21, 0x22, 0x23, 0x24, 0x25, 0x2a, 0x2b}, subcode)
}

// linkError is greedy, since the start of the text can be a process's name.
var linkError = regexp.MustCompile(`.*\b(Fatal|Non-?fatal)\s+XC\d+\s+i\d+\s+Link\s+(-?\d{1,3})\s+\(0x([0-9a-fA-F]{8})\s+0x([0-9a-fA-F]{8})`)

// explainNVLink5 returns the class of one of the Xids 144 to 150, and the end of its meaning.
func explainNVLink5(code int, detail string) (class, string) {
	m := linkError.FindStringSubmatch(detail)
	if m == nil {
		c := other
		c.bare = true
		return c, ", whose sub-code is not known"
	}
	where := ""
	if link, _ := strconv.Atoi(m[2]); link >= 0 {
		where = fmt.Sprintf(" on link %d", link)
	}
	info, _ := strconv.ParseUint(m[3], 16, 32)
	status, _ := strconv.ParseUint(m[4], 16, 32)
	c := other
	if m[1] == "Fatal" {
		c = reset
	}
	for _, u := range linkUnits {
		if u.xid == code && (uint32(info)&0x3ff == u.before || uint32(info)&0x7f == u.since) {
			if known, ok := u.classify(uint32(info)>>20&0x3f, uint32(status)); ok {
				c = known
			}
			break
		}
	}
	return c, where + map[class]string{ignore: ", which needs no action", reset: ", which is fatal", other: ", with a sub-code that is not known"}[c]
}
