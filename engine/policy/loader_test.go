package policy

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"
)

// offers stands in for a cluster.
type offers struct {
	fixture
	count  int
	answer error
}

func newOffers(t *testing.T) *offers {
	o := &offers{fixture: newFixture(t)}
	o.Loader.Install = func([]byte) error {
		o.count++
		return o.answer
	}
	o.must(o.loadText(sample))
	return o
}

// expect checks how many offers three polls make.
func (o *offers) expect(want int) {
	o.t.Helper()
	o.count = 0
	for range 3 {
		o.Poll()
	}
	if o.count != want {
		o.t.Fatalf("%d offers, want %d", o.count, want)
	}
}

func TestAChangedFileIsOfferedUntilTakenOrRefused(t *testing.T) {
	for _, last := range []error{nil, fmt.Errorf("%w: in use", ErrRefused)} {
		o := newOffers(t)
		o.answer = errors.New("no leader")
		o.write(sample + "# changed")
		o.expect(2)
		o.answer = last
		o.expect(1)
		if o.Failed() != (last != nil) {
			t.Errorf("after %v, Failed is %v", last, o.Failed())
		}
	}
}

func TestUndoingAnUnconfirmedChangeIsOffered(t *testing.T) {
	o := newOffers(t)
	o.answer = errors.New("no leader")
	o.write(sample + "# changed")
	o.expect(2)
	o.answer = nil
	o.write(sample)
	o.must(os.Chtimes(o.path, time.Time{}, time.Unix(1, 0)))
	o.expect(1)
}

func TestOnlyAReloadOffersAnUnchangedFile(t *testing.T) {
	o := newOffers(t)
	o.must(os.Chtimes(o.path, time.Time{}, time.Unix(1, 0)))
	o.expect(0)
	o.answer = errors.New("no leader")
	if err := o.Reload(); err == nil || o.count != 1 {
		t.Fatalf("a reload made %d offers, and gave %v", o.count, err)
	}
	o.expect(0)
}
