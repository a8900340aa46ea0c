package gpu

// Directions holds a value for each way along a link, as seen from the GPU.
type Directions struct {
	Transmit, Receive Value
}

// PCIe is the state of the link to the host.
type PCIe struct {
	// MaxGeneration and MaxWidth are the best that GPU and slot can do together.
	Generation, MaxGeneration Value `range:"1,8"`
	Width, MaxWidth           Value `range:"1,32"`
	Replays                   Value
	BytesPerSecond            Directions `range:"0,1e12"`
}

// NVLink is the state of the links to other GPUs.
type NVLink struct {
	// Links is indexed by link number, and empty on a GPU that has none.
	Links []Link
	// SwitchLinks is how many links lead to an NVSwitch.
	SwitchLinks Value `range:"0,256"`
	// Bytes and Errors are totals over all links.
	Bytes          Directions `range:"0,1e22"`
	Errors         LinkErrors
	BytesPerSecond Directions `range:"0,1e14"`
	// DataCRCErrors is counted before Hopper. Only dcgm-exporter's names show it.
	DataCRCErrors Value
}

// Count returns how many links are in a state. It is absent unless the state
// of every link is known, since a partial count would look like a lost link.
func (n NVLink) Count(state LinkState) Value {
	if len(n.Links) == 0 {
		return Value{}
	}
	count := 0.0
	for i := range n.Links {
		switch n.Links[i].State {
		case "":
			return Value{}
		case state:
			count++
		}
	}
	return Some(count)
}

// Link is one NVLink.
type Link struct {
	State  LinkState
	Bytes  Directions `range:"0,1e22"`
	Errors LinkErrors
	// Peer is the PCI address of its other end. It is "" on a GPU whose links lead to an NVSwitch.
	Peer string
}

// LinkErrors counts trouble on NVLinks. Blackwell counts Symbol errors in place of Replay and CRC.
type LinkErrors struct {
	Replay, Recovery, CRC, Symbol Value
}

// LinkState is the state of one NVLink, or "" if it is not known.
type LinkState string

// The states of an NVLink.
const (
	LinkActive   LinkState = "active"
	LinkInactive LinkState = "inactive"
	// LinkSleeping is a sound link that saves power.
	LinkSleeping LinkState = "sleeping"
	// LinkUnusable is trained, but may carry no traffic.
	LinkUnusable LinkState = "unusable"
)

// Fabric is a GPU's place in an NVSwitch fabric. Its fields are "" on a GPU with none.
type Fabric struct {
	State  FabricState
	Health FabricHealth
	// Cause says in words why registration failed or the fabric is not healthy. It is "" if the driver does not say.
	Cause string
}

// FabricState is how far a GPU's registration with the fabric manager has come.
type FabricState string

// The states of registration.
const (
	FabricNotStarted FabricState = "not_started"
	FabricInProgress FabricState = "in_progress"
	FabricCompleted  FabricState = "completed"
	FabricFailed     FabricState = "failed"
	// FabricExcluded is a GPU that has an NVSwitch, but that the driver does not register, as when its links
	// are degraded.
	FabricExcluded FabricState = "excluded"
)

// FabricHealth is the driver's summary of the fabric. Where it gives only a health mask, it is the summary of that.
type FabricHealth string

// The driver's summaries.
const (
	FabricHealthy   FabricHealth = "healthy"
	FabricUnhealthy FabricHealth = "unhealthy"
	FabricLimited   FabricHealth = "limited"
)
