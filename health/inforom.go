package health

// infoROMCheck's advice is in inspectionStep, in internal/render/text/nextstep.go.
var infoROMCheck = &check{
	name:        "inforom",
	about:       "The infoROM, the flash memory with the GPU's ECC and repair records, is corrupt.",
	examine:     examineInfoROM,
	faults:      []simulatedFault{{kind: "inforom", reason: "corrupt"}},
	replaceable: true,
}

func examineInfoROM(e *Exam) {
	corrupt, known := e.GPU.Readings.InfoROMCorrupt.Get()
	if !known {
		return
	}
	e.failIf(corrupt, "corrupt", func() Condition {
		return Condition{
			State:   Degraded,
			Action:  InspectHardware,
			Message: "The infoROM is corrupt, so the GPU's records of ECC errors and memory repairs cannot be trusted.",
		}
	})
}
