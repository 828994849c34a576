package collection

// numbered gives values small numbers, and uses those of removed ones again.
type numbered[T any] struct {
	values []T
	spare  []uint32
}

func (n *numbered[T]) add(value T) (number uint32) {
	last := len(n.spare) - 1
	if last < 0 {
		n.values = append(n.values, value)
		return uint32(len(n.values) - 1)
	}
	number, n.spare = n.spare[last], n.spare[:last]
	n.values[number] = value
	return number
}

func (n *numbered[T]) remove(number uint32) {
	clear(n.values[number : number+1])
	n.spare = append(n.spare, number)
}

func (n *numbered[T]) footprint(valueSize int) int { return valueSize*cap(n.values) + 4*cap(n.spare) }
