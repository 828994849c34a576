package limiter

import (
	"archive/zip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestCalendarWindowEnds(t *testing.T) {
	for _, c := range []struct{ window, at, want string }{
		{"month", "2021-01-31T23:59:59Z", "2021-02-01T00:00:00Z"},
		{"month", "2021-02-01T00:00:00Z", "2021-03-01T00:00:00Z"},
		{"week", "2027-01-03T12:00:00Z", "2027-01-04T00:00:00Z"},
		{"1w", "2027-01-03T12:00:00Z", "2027-01-07T00:00:00Z"},
		{"week FROM 2027-01-31", "2027-01-03T12:00:00Z", "2027-01-10T00:00:00Z"},
		{"month FROM 2027-01-31", "2027-02-10T00:00:00Z", "2027-02-28T00:00:00Z"},
		{"month FROM 2027-01-31", "2027-02-28T00:00:00Z", "2027-03-31T00:00:00Z"},
		{"year FROM 2024-02-29", "2027-01-01T00:00:00Z", "2027-02-28T00:00:00Z"},
		{"year FROM 2024-02-29", "2027-02-28T00:00:00Z", "2028-02-29T00:00:00Z"},
		{"year TZ Asia/Tokyo", "2027-06-01T00:00:00Z", "2028-01-01T00:00:00+09:00"},
		{"day TZ Europe/Paris", "2021-10-31T00:00:00+02:00", "2021-11-01T00:00:00+01:00"},
		// Midnight is skipped, is repeated, is put off by an hour; a whole day is skipped.
		{"day TZ America/Sao_Paulo", "2018-11-03T12:00:00-03:00", "2018-11-04T01:00:00-02:00"},
		{"day TZ America/Havana", "2021-11-06T12:00:00-04:00", "2021-11-07T00:00:00-04:00"},
		{"day TZ America/Sao_Paulo", "2019-02-16T12:00:00-02:00", "2019-02-17T00:00:00-03:00"},
		{"day TZ Pacific/Apia", "2011-12-29T12:00:00-10:00", "2011-12-31T00:00:00+14:00"},
	} {
		l := mustLimit(t, "WINDOW k 1 "+c.window)
		at, want := mustTime(t, c.at), mustTime(t, c.want)
		if got := l.windowEnd(&Now{WallHigh: at}); got != want {
			t.Errorf("%s at %s ends at %s, want %s", c.window, c.at, time.UnixMicro(int64(got)).UTC(), c.want)
		}
	}
}

func mustTime(t *testing.T, text string) Micros {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return Micros(parsed.UnixMicro())
}

// The model walks forward in quarter hours until a window's first day begins.
func TestCalendarAgreesWithWalking(t *testing.T) {
	zones := []string{"UTC", "Europe/Paris", "America/Havana", "America/Santiago", "Asia/Kathmandu", "Australia/Lord_Howe"}
	rapid.Check(t, func(t *rapid.T) {
		zone, err := loadZone([]byte(rapid.SampledFrom(zones).Draw(t, "zone")))
		if err != nil {
			t.Fatal(err)
		}
		unit := CalendarUnit(rapid.IntRange(1, 4).Draw(t, "unit"))
		from := date(2024, 1, rapid.IntRange(1, 366).Draw(t, "from"))
		at := time.Unix(rapid.Int64Range(1.6e9, 2.3e9).Draw(t, "at"), 0).In(zone)
		want := at.Truncate(15 * time.Minute)
		for {
			previous := want
			want = want.Add(15 * time.Minute)
			lastOfMonth := date(want.Year(), want.Month(), want.Day()+1).Day() == 1
			dayMatches := want.Day() == from.Day() || lastOfMonth && want.Day() < from.Day()
			if want.Day() != previous.Day() && (unit == CalendarDay ||
				unit == CalendarWeek && want.Weekday() == from.Weekday() ||
				unit == CalendarMonth && dayMatches ||
				unit == CalendarYear && dayMatches && want.Month() == from.Month()) {
				break
			}
		}
		if got := newCalendar(unit, zone, from).nextStart(Micros(at.UnixMicro())); got != Micros(want.UnixMicro()) {
			t.Fatalf("got %s, want %s", time.UnixMicro(int64(got)).In(zone), want)
		}
	})
}

func TestEveryZoneLoadsInAnyCase(t *testing.T) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Skip("this Go installation has no zone archive:", err)
	}
	defer archive.Close()
	for _, file := range archive.File {
		zone, err := loadZone([]byte(strings.ToUpper(file.Name)))
		if err != nil || zone.String() != file.Name && zone != time.UTC {
			t.Errorf("%s loads as %v, %v", file.Name, zone, err)
		}
	}
}
