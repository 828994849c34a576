package limiter

import (
	"fmt"
	"strconv"
	"time"
)

// Span returns the time in which l admits its maximum at a steady pace: the window, or what a
// bucket takes to fill. It is 0 for leases, which have no pace.
func (l *Limit) Span() Micros {
	switch {
	case l.Algorithm == Concurrency:
		return 0
	case l.Algorithm.isBucket():
		return Micros(mul(uint64(max(l.Max, 1)), l.grainsPerUnit(l.Rate)).ceilDiv(l.Rate.Units))
	}
	return l.Period
}

var commandWords = [NumAlgorithms]string{
	TokenBucket: "THROTTLE", LeakyBucket: "LEAK", SlidingLog: "SLIDE", SlidingCounter: "SLIDE", FixedWindow: "WINDOW", Concurrency: "ACQUIRE",
}

// Text returns l as a policy would write it, such as THROTTLE 20 10/1s.
func (l *Limit) Text() string {
	text := fmt.Sprint(commandWords[l.Algorithm], " ", l.Max, " ")
	switch {
	case l.Algorithm.isBucket() && l.Rate.Scale > 1:
		return text + strconv.FormatFloat(float64(l.Rate.Units)/float64(l.Rate.Scale), 'g', -1, 64)
	case l.Algorithm.isBucket():
		return text + fmt.Sprint(l.Rate.Units, "/", durationText(l.Period))
	case l.Algorithm == SlidingCounter:
		return text + fmt.Sprint(durationText(l.Period), " BUCKETS ", l.Buckets)
	case l.Calendar.Unit != NoCalendar:
		return text + l.Calendar.text()
	}
	return text + durationText(l.Period)
}

func durationText(d Micros) string {
	for _, unit := range []struct {
		size Micros
		name string
	}{{Day, "d"}, {Hour, "h"}, {Minute, "m"}, {Second, "s"}, {Millisecond, "ms"}} {
		if d%unit.size == 0 {
			return fmt.Sprint(int64(d/unit.size), unit.name)
		}
	}
	return fmt.Sprintf("%d.%06ds", d/Second, d%Second)
}

// text gives FROM as a day of 2024, since only its place in the week, month or year is kept.
// That is a leap year which starts on a Monday.
func (c Calendar) text() string {
	text := c.Unit.String()
	if c.Zone != time.UTC {
		text += " TZ " + c.Zone.String()
	}
	if c == newCalendar(c.Unit, c.Zone, defaultFrom) {
		return text
	}
	from := date(2024, time.Month(max(c.Month, 1)), int(c.Day))
	if c.Unit == CalendarWeek {
		from = from.AddDate(0, 0, 7)
	}
	return text + " FROM " + from.Format(time.DateOnly)
}
