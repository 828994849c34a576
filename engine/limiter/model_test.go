package limiter

import (
	"math/big"
	"slices"
)

// A model is the naive version of an algorithm. It keeps every fact, in exact
// fractions, and can only say what the usage is at a given time. Waits and
// resets are checked against that alone.
type model interface {
	usage(l *Limit, t Micros) *big.Rat
	charge(l *Limit, t Micros, cost int64, id string)
}

func rat(n int64) *big.Rat { return big.NewRat(n, 1) }

func ceil(r *big.Rat) int64 {
	floorOfNegative := new(big.Int).Div(new(big.Int).Neg(r.Num()), r.Denom())
	return -floorOfNegative.Int64()
}

func clamp(r, low, high *big.Rat) *big.Rat {
	return slices.MinFunc([]*big.Rat{slices.MaxFunc([]*big.Rat{r, low}, (*big.Rat).Cmp), high}, (*big.Rat).Cmp)
}

type bucketModel struct {
	used, perMicro *big.Rat
	at             Micros
}

func perMicro(l *Limit) *big.Rat {
	r := big.NewRat(int64(l.Rate.Units), int64(l.Rate.Scale))
	return r.Quo(r, rat(int64(l.Period)))
}

func (m *bucketModel) usage(_ *Limit, t Micros) *big.Rat {
	if m.used == nil {
		return rat(0)
	}
	drained := new(big.Rat).Mul(m.perMicro, rat(int64(t-m.at)))
	return clamp(drained.Sub(m.used, drained), rat(0), m.used)
}

func (m *bucketModel) charge(l *Limit, t Micros, cost int64, _ string) {
	century := new(big.Rat).Mul(perMicro(l), rat(int64(maxDrain)))
	used := clamp(m.usage(l, t), rat(0), century)
	used = clamp(new(big.Rat).Add(used, rat(cost)), rat(0), clamp(century, rat(0), rat(MaxUsage)))
	*m = bucketModel{used, perMicro(l), t}
}

type admission struct {
	at, until Micros
	units     int64
	id        string
}

// historyModel serves every algorithm that is a weighted sum of past admissions.
type historyModel struct{ admissions []admission }

func weight(l *Limit, a admission, t Micros) *big.Rat {
	counts := t < a.until
	switch l.Algorithm {
	case FixedWindow:
		counts = a.at/l.Period == t/l.Period
	case SlidingCounter:
		n, period := int64(l.Buckets), int64(l.Period)
		length := big.NewRat(period, n)
		bucketEnd := new(big.Rat).Mul(length, rat(int64(a.at)*n/period+1))
		overlap := bucketEnd.Sub(bucketEnd, rat(int64(t)-period))
		return clamp(overlap.Quo(overlap, length), rat(0), rat(1))
	}
	if counts {
		return rat(1)
	}
	return rat(0)
}

func (m *historyModel) usage(l *Limit, t Micros) *big.Rat {
	sum := rat(0)
	for _, a := range m.admissions {
		sum.Add(sum, new(big.Rat).Mul(weight(l, a, t), rat(a.units)))
	}
	return sum
}

func (m *historyModel) charge(l *Limit, t Micros, cost int64, id string) {
	m.admissions = slices.DeleteFunc(m.admissions, func(a admission) bool {
		return weight(l, a, t).Sign() == 0 || l.Algorithm == Concurrency && cost > 0 && a.id == id
	})
	var total int64
	for i := len(m.admissions) - 1; i >= 0; i-- {
		if a := &m.admissions[i]; cost < 0 {
			back := min(a.units, -cost)
			a.units, cost = a.units-back, cost+back
		}
		total += m.admissions[i].units
	}
	if cost > 0 {
		m.admissions = append(m.admissions, admission{t, t + l.Period, min(cost, MaxUsage-total), id})
	}
}

// held returns the units of the live lease with that id.
func held(m model, l *Limit, t Micros, id string) int64 {
	if h, ok := m.(*historyModel); ok && l.Algorithm == Concurrency {
		for _, a := range h.admissions {
			if a.id == id && t < a.until {
				return a.units
			}
		}
	}
	return 0
}

func passes(m model, l *Limit, t Micros, cost int64, id string) bool {
	own := held(m, l, t, id)
	after := new(big.Rat).Add(m.usage(l, t), rat(cost-own))
	return cost <= l.Max && (cost <= own || after.Cmp(rat(l.Max)) <= 0)
}

// underNumbers returns m as it would be if it recorded the numbers of l at t.
func underNumbers(m model, l *Limit, t Micros) model {
	if b, ok := m.(*bucketModel); ok {
		changed := *b
		changed.charge(l, t, 0, "")
		return &changed
	}
	return m
}
