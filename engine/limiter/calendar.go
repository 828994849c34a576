package limiter

import "time"

// CalendarUnit is the length of a calendar window. The values are part of the
// stored format.
type CalendarUnit uint8

// The calendar units.
const (
	NoCalendar CalendarUnit = iota
	CalendarDay
	CalendarWeek
	CalendarMonth
	CalendarYear
)

var calendarUnits = [...]struct {
	word    string
	nominal Micros
}{
	CalendarDay:   {"day", Day},
	CalendarWeek:  {"week", Week},
	CalendarMonth: {"month", 30 * Day},
	CalendarYear:  {"year", 365 * Day},
}

// String returns the unit's word in the grammar.
func (u CalendarUnit) String() string { return calendarUnits[u].word }

// Calendar says where calendar windows start. Two spellings of the same
// windows give equal values.
type Calendar struct {
	Zone *time.Location
	Unit CalendarUnit
	// Month is the month in which a year starts.
	Month uint8
	// Day is the time.Weekday on which a week starts, or the day of the month on
	// which a month or a year starts.
	Day uint8
}

// newCalendar returns the windows of unit of which one starts on from.
func newCalendar(unit CalendarUnit, zone *time.Location, from time.Time) Calendar {
	c := Calendar{Zone: zone, Unit: unit}
	switch unit {
	case CalendarWeek:
		c.Day = uint8(from.Weekday())
	case CalendarMonth:
		c.Day = uint8(from.Day())
	case CalendarYear:
		c.Month, c.Day = uint8(from.Month()), uint8(from.Day())
	}
	return c
}

// defaultFrom is a Monday that is also the first day of a year.
var defaultFrom = date(2001, time.January, 1)

// date returns a day without a zone, as its midnight in UTC.
func date(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// nextStart returns the first start of a window after t.
func (c Calendar) nextStart(t Micros) Micros {
	local := time.UnixMicro(int64(t)).In(c.Zone)
	year, month, day := local.Date()
	for n := 0; ; n++ {
		var first time.Time
		switch c.Unit {
		case CalendarDay:
			first = date(year, month, day+n+1)
		case CalendarWeek:
			first = date(year, month, day-int(local.Weekday())+int(c.Day)+7*n)
		case CalendarMonth:
			first = c.startDayIn(year, month+time.Month(n))
		default:
			first = c.startDayIn(year+n, time.Month(c.Month))
		}
		if start := Micros(dayStart(first, c.Zone).UnixMicro()); start > t {
			return start
		}
	}
}

// startDayIn returns c.Day in a month, or its last day if it is shorter.
func (c Calendar) startDayIn(year int, month time.Month) time.Time {
	return date(year, month, min(int(c.Day), date(year, month+1, 0).Day()))
}

// dayStart returns the first instant of day in zone. time.Date leaves that open
// where a change of offset skips or repeats midnight.
func dayStart(day time.Time, zone *time.Location) time.Time {
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	const beyondAnyOffset = 26 * time.Hour
	before, after := offsetAt(day.Add(-beyondAnyOffset)), offsetAt(day.Add(beyondAnyOffset))
	for _, offset := range [...]time.Duration{before, after} {
		if midnight := day.Add(-offset); offsetAt(midnight) == offset {
			return midnight
		}
	}
	change, _ := day.Add(-before).In(zone).ZoneBounds()
	return change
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
