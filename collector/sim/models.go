package sim

// A model holds the figures of one product.
type model struct {
	// key is the short name by which a user asks for the model, and name is the driver's name for it.
	key, name           string
	architecture, vbios string

	memoryMiB, reservedMiB, bar1MiB float64
	// minWatts and maxWatts bound the power limit, whose default is maxWatts.
	idleWatts, minWatts, maxWatts float64
	// idleMHz and maxMHz are the range of the SM clock.
	idleMHz, maxMHz     float64
	memoryMHz, videoMHz float64

	operatingCelsius, slowdownCelsius, shutdownCelsius float64
	// statesMargins is true if the GPU reports its temperature limits as distances from the operating limit.
	statesMargins bool

	pcieGeneration float64
	// links is the number of NVLinks. A GPU that has any is on an NVSwitch board, and has HBM.
	links   int
	repairs repairs
	// hopperOrLater GPUs have a performance monitor, and register with the fabric manager.
	hopperOrLater bool
	fans          int
	// mig is the smallest MIG profile. It is empty if the model has no MIG.
	mig migProfile
}

// repairs is how a GPU deals with bad memory.
type repairs int

const (
	noECC repairs = iota
	retiresPages
	remapsRows
)

// A migProfile is one size of MIG instance.
type migProfile struct {
	name            string
	memoryMiB       float64
	multiprocessors float64
}

var models = []model{
	{
		key: "H100", name: "NVIDIA H100 80GB HBM3", architecture: "Hopper", vbios: "96.00.99.00.01",
		memoryMiB: 81559, reservedMiB: 479, bar1MiB: 131072, idleWatts: 70, minWatts: 200, maxWatts: 700,
		idleMHz: 345, maxMHz: 1980, memoryMHz: 2619, videoMHz: 1545,
		operatingCelsius: 87, slowdownCelsius: 89, shutdownCelsius: 95, statesMargins: true,
		pcieGeneration: 5, links: 18, repairs: remapsRows, hopperOrLater: true,
		mig: migProfile{name: "1g.10gb", memoryMiB: 9984, multiprocessors: 16},
	},
	{
		key: "H200", name: "NVIDIA H200", architecture: "Hopper", vbios: "96.00.A5.00.03",
		memoryMiB: 143771, reservedMiB: 615, bar1MiB: 262144, idleWatts: 76, minWatts: 200, maxWatts: 700,
		idleMHz: 345, maxMHz: 1980, memoryMHz: 3201, videoMHz: 1545,
		operatingCelsius: 87, slowdownCelsius: 89, shutdownCelsius: 95, statesMargins: true,
		pcieGeneration: 5, links: 18, repairs: remapsRows, hopperOrLater: true,
		mig: migProfile{name: "1g.18gb", memoryMiB: 16384, multiprocessors: 16},
	},
	{
		key: "B200", name: "NVIDIA B200", architecture: "Blackwell", vbios: "97.00.88.00.0F",
		memoryMiB: 183359, reservedMiB: 728, bar1MiB: 262144, idleWatts: 140, minWatts: 200, maxWatts: 1000,
		idleMHz: 120, maxMHz: 1965, memoryMHz: 3996, videoMHz: 1965,
		operatingCelsius: 88, slowdownCelsius: 91, shutdownCelsius: 93, statesMargins: true,
		pcieGeneration: 5, links: 18, repairs: remapsRows, hopperOrLater: true,
		mig: migProfile{name: "1g.23gb", memoryMiB: 20992, multiprocessors: 18},
	},
	{
		key: "A100", name: "NVIDIA A100-SXM4-80GB", architecture: "Ampere", vbios: "92.00.45.00.05",
		memoryMiB: 81920, reservedMiB: 869, bar1MiB: 131072, idleWatts: 60, minWatts: 100, maxWatts: 400,
		idleMHz: 210, maxMHz: 1410, memoryMHz: 1593, videoMHz: 1290,
		operatingCelsius: 85, slowdownCelsius: 89, shutdownCelsius: 92,
		pcieGeneration: 4, links: 12, repairs: remapsRows,
		mig: migProfile{name: "1g.10gb", memoryMiB: 9728, multiprocessors: 14},
	},
	{
		key: "L40S", name: "NVIDIA L40S", architecture: "Ada Lovelace", vbios: "95.02.66.00.02",
		memoryMiB: 46068, reservedMiB: 600, bar1MiB: 65536, idleWatts: 33, minWatts: 100, maxWatts: 350,
		idleMHz: 210, maxMHz: 2520, memoryMHz: 9001, videoMHz: 1965,
		operatingCelsius: 88, slowdownCelsius: 90, shutdownCelsius: 93, statesMargins: true,
		pcieGeneration: 4, repairs: remapsRows,
	},
	{
		key: "T4", name: "Tesla T4", architecture: "Turing", vbios: "90.04.96.00.02",
		memoryMiB: 15360, reservedMiB: 388, bar1MiB: 256, idleWatts: 10, minWatts: 60, maxWatts: 70,
		idleMHz: 300, maxMHz: 1590, memoryMHz: 5001, videoMHz: 1470,
		operatingCelsius: 85, slowdownCelsius: 93, shutdownCelsius: 96,
		pcieGeneration: 3, repairs: retiresPages,
	},
	{
		key: "RTX5070Ti", name: "NVIDIA GeForce RTX 5070 Ti", architecture: "Blackwell", vbios: "98.03.3B.00.01",
		memoryMiB: 16303, reservedMiB: 463, bar1MiB: 16384, idleWatts: 15, minWatts: 250, maxWatts: 300,
		idleMHz: 180, maxMHz: 3090, memoryMHz: 14001, videoMHz: 3090,
		operatingCelsius: 88, slowdownCelsius: 90, shutdownCelsius: 93, statesMargins: true,
		pcieGeneration: 5, fans: 2,
	},
}
