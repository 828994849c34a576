// Package importer copies the strings, hashes, sorted sets and lists of a live Redis into a running
// limitd, with their expiry.
//
// It goes through the keys a page at a time, in a few round trips a page. A value that is too large
// for that is put together in a draft key and then renamed, so no client sees a part of it.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"limitd/engine"
)

const (
	// attempts is how often a key that changes under the import is read.
	attempts = 5
	// Clocks that differ by more than maxSkew get a warning.
	maxSkew = time.Second
)

// Config says what to copy.
type Config struct {
	Source, Target Server
	// DB is a database's number, or AllDatabases.
	DB int
	// Match is a glob, as in SCAN.
	Match string
	// Replace overwrites the values that limitd has. Native limits always stay.
	Replace bool
	// Out gets the skipped keys and the summary. Progress gets the rest.
	Out, Progress io.Writer
}

type importer struct {
	source *source
	target *target
	report *report
	db     int
	// sent are the keys whose outcome the target has yet to give. It works on them while the next page is read.
	sent []string
}

// Run copies the keys. If it had to skip any, it gives an error after copying the others.
func Run(config Config) error {
	to, err := dial("limitd", config.Target)
	if err != nil {
		return fmt.Errorf("%w (start limitd first, and give its address with --listen)", err)
	}
	defer to.socket.Close()
	from, err := dial("the source", config.Source)
	if err != nil {
		return err
	}
	defer from.socket.Close()

	im := &importer{source: &source{conn: from}, target: newTarget(to, config.Replace), report: newReport(config.Out, config.Progress)}
	if now := from.readClock(); im.err() == nil {
		if skew := now.theirs.Sub(im.target.clock.at(now.ours)).Abs(); skew > maxSkew {
			fmt.Fprintf(config.Progress, "warning: the two servers' clocks differ by %v. Expiry times are adjusted, but times inside values are not\n",
				skew.Round(100*time.Millisecond))
		}
	}
	if config.DB != AllDatabases {
		im.copyDatabase(config.DB, config.Match)
	} else {
		for db := 0; im.err() == nil && im.source.has(db); db++ {
			im.copyDatabase(db, config.Match)
		}
	}
	if im.err() == nil || im.report.seen > 0 {
		im.report.summarize()
	}
	if im.err() == nil && im.report.skipped > 0 {
		return fmt.Errorf("%d of the keys could not be copied; --match leaves out those that no limiter uses", im.report.skipped)
	}
	return im.err()
}

func (im *importer) err() error {
	return cmp.Or(
		advise(im.target.err, "NOAUTH", "give limitd's password with --password or --password-file"),
		advise(advise(im.source.err, "NOAUTH", "put the password in the URL: redis://USER:PASSWORD@HOST:PORT"),
			"NOPERM", "the user needs +@read +@transaction +select +time"))
}

// advise adds advice to an error reply with that code.
func advise(err error, code, advice string) error {
	if reply, ok := errors.AsType[refusal](err); ok && strings.HasPrefix(string(reply), code) {
		return fmt.Errorf("%w (%s)", err, advice)
	}
	return err
}

// record counts a key, unless a connection has failed, after which outcomes mean nothing.
func (im *importer) record(key string, result outcome) {
	if im.source.err == nil && im.target.err == nil {
		im.report.add(im.db, key, result)
	}
}

func (im *importer) copyDatabase(db int, match string) {
	size := im.source.use(db)
	if size == 0 || im.err() != nil {
		return
	}
	fmt.Fprintf(im.report.progress, "database %d has %d keys\n", db, size)
	im.db = db
	if db < engine.Databases {
		im.target.do("SELECT", strconv.Itoa(db))
	}
	for cursor, more := start, true; more; more = cursor != start && im.err() == nil {
		var page []entry
		cursor, page = im.source.scan(cursor, match)
		im.copyPage(page)
		im.report.showProgress(db)
	}
	im.collectOutcomes()
}

func (im *importer) copyPage(page []entry) {
	if im.db >= engine.Databases {
		for i := range page {
			im.record(page[i].key, noDatabase)
		}
		return
	}
	im.source.readTypes(page)
	im.source.readPieces(page, shallow)
	im.collectOutcomes()
	if im.err() != nil {
		return
	}
	im.target.clock = im.target.readClock()
	var alone []string
	for i := range page {
		switch e := &page[i]; {
		case e.problem == "" && fitsOneWrite(e):
			im.target.sendWhole(e)
			im.sent = append(im.sent, e.key)
		case e.problem == "" || e.problem == tooLarge || e.problem == changing:
			alone = append(alone, e.key)
		default:
			im.record(e.key, e.problem)
		}
	}
	im.target.flush()
	for _, key := range alone {
		im.collectOutcomes()
		result := changing
		for i := 0; i < attempts && result == changing; i++ {
			result = im.copyAlone(key)
		}
		im.record(key, result)
	}
}

// collectOutcomes records the outcomes of the keys that were sent.
func (im *importer) collectOutcomes() {
	for _, key := range im.sent {
		im.record(key, im.target.outcome())
	}
	im.sent = im.sent[:0]
}

// copyAlone copies a key of any size, through the draft.
func (im *importer) copyAlone(key string) outcome {
	one := []entry{{key: key, cursor: start, problem: im.target.obstacle(key)}}
	defer im.target.dropDraft()
	if one[0].problem == "" {
		im.source.readTypes(one)
	}
	im.source.readValue(one, func(e *entry) {
		im.target.addToDraft(e)
		im.report.showProgress(im.db)
	})
	if one[0].problem != "" || im.err() != nil {
		return one[0].problem
	}
	return im.target.placeDraft(&one[0])
}
