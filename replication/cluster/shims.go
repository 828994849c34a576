package cluster

const (
	askProposal = methodPropose
	askApplied  = methodAwaitApplied
)
