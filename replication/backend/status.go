package backend

// Status describes a node.
type Status struct{}
