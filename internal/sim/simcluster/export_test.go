package simcluster

// The tests are in another package, since they start real daemons, and package simnode imports this one.
var (
	FaultsAt  = (*Cluster).faultsAt
	TenantsAt = (*Cluster).tenantsAt
)
