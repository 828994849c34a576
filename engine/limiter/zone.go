package limiter

import (
	"errors"
	"maps"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
	_ "time/tzdata" // Zones must work in an empty container.
)

const maxZoneName = 64

// zones remembers the zones loaded so far by lower-case name, so there are a few
// hundred at most. It is replaced, never changed.
var zones atomic.Pointer[map[string]*time.Location]

func init() {
	zones.Store(&map[string]*time.Location{"utc": time.UTC, "etc/utc": time.UTC})
}

var (
	errUnknownZone = errors.New("not an IANA time zone; use one such as Europe/Paris or UTC")
	zoneName       = regexp.MustCompile(`^[a-z][a-z0-9_+-]*(/[a-z][a-z0-9_+-]*)*$`)
	zoneWord       = regexp.MustCompile(`[a-z]+`)
)

// loadZone finds an IANA zone by its name in any letter case. Every spelling
// gives the same pointer.
func loadZone(name []byte) (*time.Location, error) {
	var buf [maxZoneName]byte
	lower := appendLower(buf[:0], name[:min(len(name), maxZoneName)])
	for {
		known := zones.Load()
		if zone, ok := (*known)[string(lower)]; ok {
			return zone, nil
		}
		key := string(lower)
		// To the time package "Local" is this machine's zone, which other nodes need not share.
		if key == "local" || !zoneName.MatchString(key) {
			return nil, errUnknownZone
		}
		zone, err := time.LoadLocation(spellZone(key))
		if err != nil {
			return nil, errUnknownZone
		}
		next := maps.Clone(*known)
		next[key] = zone
		zones.CompareAndSwap(known, &next)
	}
}

// irregularZoneWords are the words in IANA names that are not simply capitalised.
var irregularZoneWords = strings.Fields(`
	ACT BajaNorte BajaSur CDT CET CHAT ComodRivadavia CST DeNoronha DumontDUrville EasterIsland EDT EET EST
	GB GMT HST IN LHI McMurdo MDT MET MST NSW NZ PDT PRC PST ROC ROK SU UCT US UTC WET au es of`)

// spellZone restores the letter case of a lower-case zone name.
func spellZone(name string) string {
	return zoneWord.ReplaceAllStringFunc(name, func(word string) string {
		for _, irregular := range irregularZoneWords {
			if strings.EqualFold(word, irregular) {
				return irregular
			}
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
}
