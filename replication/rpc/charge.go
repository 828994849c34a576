package rpc

import "limitd/engine/budget"

// Small is the longest message that takes nothing from the budget.
const Small = 64 << 10

// Charge is what bytes on their way between nodes have taken from a budget. The zero Charge has nothing.
type Charge struct {
	budget *budget.Budget
	bytes  int
}

// Cover makes the charge suffice for that many bytes and a copy of them, unless there is no room.
func (c *Charge) Cover(b *budget.Budget, size int) bool {
	if size <= Small || 2*size <= c.bytes {
		return true
	}
	if !b.Take(budget.Relayed, 2*size-c.bytes) {
		return false
	}
	c.budget, c.bytes = b, 2*size
	return true
}

// Force is Cover for bytes that cannot be refused.
func (c *Charge) Force(b *budget.Budget, size int) {
	if !c.Cover(b, size) {
		b.Add(budget.Relayed, 2*size-c.bytes)
		c.budget, c.bytes = b, 2*size
	}
}

// Release gives all back.
func (c *Charge) Release() {
	if c.bytes > 0 {
		c.budget.Add(budget.Relayed, -c.bytes)
		c.bytes = 0
	}
}
