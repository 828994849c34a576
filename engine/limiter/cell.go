package limiter

import "errors"

// ParseCell reads the arguments of redis-cell's CL.THROTTLE, as a token bucket: key,
// max_burst, count, period, and perhaps a quantity.
func (c *Call) ParseCell(args [][]byte) (err error) {
	c.Terms = append(c.Terms[:0], Term{Key: args[0], Cost: 1})
	c.Action = Take
	t := &c.Terms[0]
	if err := CheckKey(t.Key); err != nil {
		return err
	}
	burst, err := ParseCount("max_burst", args[1])
	if err != nil {
		return err
	}
	if burst == MaxCount {
		return invalid("max_burst", args[1], errors.New("use a whole number below 10^15, such as 15"))
	}
	count, err := ParseCount("count", args[2])
	if err != nil {
		return err
	}
	if count == 0 {
		return invalid("count", args[2], errors.New("it must be above 0, such as 30"))
	}
	period, err := ParseDuration("period", args[3])
	if err != nil {
		return err
	}
	if len(args) > 4 {
		if t.Cost, err = ParseCount("quantity", args[4]); err != nil {
			return err
		}
	}
	t.Limit = Limit{Algorithm: TokenBucket, Max: burst + 1, Period: period, Rate: Rate{uint64(count), 1}}
	return t.Limit.checkFillTime()
}
