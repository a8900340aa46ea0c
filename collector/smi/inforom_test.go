package smi_test

import (
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestInfoROM(t *testing.T) {
	const version = "Inforom Version\n Image Version : "
	for _, c := range [][2]string{
		{version + "G500.0200.00.03", "false"},
		{version + "N/A", ""},
		{version + "Corrupted infoROM", "true"},
		{version + "G500.0200.00.03\nRetired Pages\n Pending : Corrupted infoROM", "true"},
		{version + "G500.0200.00.03\nAccounted Processes\n Name : Corrupted infoROM", "false"},
	} {
		Equal(t, c[0], readSections(t, c[0]).InfoROMCorrupt.String(), c[1])
	}
}
