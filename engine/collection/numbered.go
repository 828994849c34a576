package collection

// Numbered gives values small numbers, and uses those of removed ones again.
type Numbered[T any] struct {
	Values []T
	spare  []uint32
}

// Add returns the number under which value now is in Values.
func (n *Numbered[T]) Add(value T) (number uint32) {
	last := len(n.spare) - 1
	if last < 0 {
		n.Values = append(n.Values, value)
		return uint32(len(n.Values) - 1)
	}
	number, n.spare = n.spare[last], n.spare[:last]
	n.Values[number] = value
	return number
}

// Remove leaves a zero value under a number.
func (n *Numbered[T]) Remove(number uint32) {
	clear(n.Values[number : number+1])
	n.spare = append(n.spare, number)
}

func (n *Numbered[T]) footprint(valueSize int) int { return valueSize*cap(n.Values) + 4*cap(n.spare) }
