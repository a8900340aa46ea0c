package sim

// A model holds the figures of one product. Sizes are in MiB, and clocks in MHz.
type model struct {
	key, name, architecture, vbios string

	memory, reserved, bar1        float64
	idleWatts, minWatts, maxWatts float64
	idleClock, maxClock           float64
	memoryClock, videoClock       float64
	// operating, slowdown and shutdown are the thermal limits. With margins, the GPU states them as distances.
	operating, slowdown, shutdown float64
	margins                       bool
	pcieGeneration                float64
	// links is the number of NVLinks. A GPU that has any is on an NVSwitch board, and has HBM.
	links   int
	repairs repairs
	// monitored is true from Hopper on: such GPUs have a performance monitor and register with the fabric.
	monitored bool
	fans      int
	slice     slice
}

// repairs is how a GPU deals with bad memory.
type repairs int

const (
	noECC repairs = iota
	retiresPages
	remapsRows
)

// A slice is the smallest MIG profile.
type slice struct {
	profile                 string
	memory, multiprocessors float64
}

var models = []model{
	{
		key: "H100", name: "NVIDIA H100 80GB HBM3", architecture: "Hopper", vbios: "96.00.99.00.01",
		memory: 81559, reserved: 479, bar1: 131072, idleWatts: 70, minWatts: 200, maxWatts: 700,
		idleClock: 345, maxClock: 1980, memoryClock: 2619, videoClock: 1545,
		operating: 87, slowdown: 89, shutdown: 95, margins: true,
		pcieGeneration: 5, links: 18, repairs: remapsRows, monitored: true, slice: slice{"1g.10gb", 9984, 16},
	},
	{
		key: "H200", name: "NVIDIA H200", architecture: "Hopper", vbios: "96.00.A5.00.03",
		memory: 143771, reserved: 615, bar1: 262144, idleWatts: 76, minWatts: 200, maxWatts: 700,
		idleClock: 345, maxClock: 1980, memoryClock: 3201, videoClock: 1545,
		operating: 87, slowdown: 89, shutdown: 95, margins: true,
		pcieGeneration: 5, links: 18, repairs: remapsRows, monitored: true, slice: slice{"1g.18gb", 16384, 16},
	},
	{
		key: "B200", name: "NVIDIA B200", architecture: "Blackwell", vbios: "97.00.88.00.0F",
		memory: 183359, reserved: 728, bar1: 262144, idleWatts: 140, minWatts: 200, maxWatts: 1000,
		idleClock: 120, maxClock: 1965, memoryClock: 3996, videoClock: 1965,
		operating: 88, slowdown: 91, shutdown: 93, margins: true,
		pcieGeneration: 5, links: 18, repairs: remapsRows, monitored: true, slice: slice{"1g.23gb", 20992, 18},
	},
	{
		key: "A100", name: "NVIDIA A100-SXM4-80GB", architecture: "Ampere", vbios: "92.00.45.00.05",
		memory: 81920, reserved: 869, bar1: 131072, idleWatts: 60, minWatts: 100, maxWatts: 400,
		idleClock: 210, maxClock: 1410, memoryClock: 1593, videoClock: 1290,
		operating: 85, slowdown: 89, shutdown: 92,
		pcieGeneration: 4, links: 12, repairs: remapsRows, slice: slice{"1g.10gb", 9728, 14},
	},
	{
		key: "L40S", name: "NVIDIA L40S", architecture: "Ada Lovelace", vbios: "95.02.66.00.02",
		memory: 46068, reserved: 600, bar1: 65536, idleWatts: 33, minWatts: 100, maxWatts: 350,
		idleClock: 210, maxClock: 2520, memoryClock: 9001, videoClock: 1965,
		operating: 88, slowdown: 90, shutdown: 93, margins: true,
		pcieGeneration: 4, repairs: remapsRows,
	},
	{
		key: "T4", name: "Tesla T4", architecture: "Turing", vbios: "90.04.96.00.02",
		memory: 15360, reserved: 388, bar1: 256, idleWatts: 10, minWatts: 60, maxWatts: 70,
		idleClock: 300, maxClock: 1590, memoryClock: 5001, videoClock: 1470,
		operating: 85, slowdown: 93, shutdown: 96,
		pcieGeneration: 3, repairs: retiresPages,
	},
	{
		key: "RTX5070Ti", name: "NVIDIA GeForce RTX 5070 Ti", architecture: "Blackwell", vbios: "98.03.3B.00.01",
		memory: 16303, reserved: 463, bar1: 16384, idleWatts: 15, minWatts: 250, maxWatts: 300,
		idleClock: 180, maxClock: 3090, memoryClock: 14001, videoClock: 3090,
		operating: 88, slowdown: 90, shutdown: 93, margins: true,
		pcieGeneration: 5, fans: 2,
	},
}
