package policy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxFileSize = 128 << 20
	// pollInterval is how often the file is looked at. A change is read once two looks in
	// a row agree, so that a file which is being written is left alone.
	pollInterval = 500 * time.Millisecond
)

// ErrRefused is wrapped by the error of a change that a cluster has considered and not made.
var ErrRefused = errors.New("the cluster refuses it")

// ReadFile returns the text of a policy file.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s: the file is larger than %d MiB", path, maxFileSize>>20)
	}
	return text, err
}

// Loader keeps a registry's file layer equal to a file.
type Loader struct {
	// Install, if set before the first Load, takes the place of installing a valid file in the registry. Unless its
	// error wraps ErrRefused, Poll tries a changed file again.
	Install func(text []byte) error

	path     string
	registry *Registry
	log      *slog.Logger
	failed   atomic.Bool

	mu sync.Mutex
	// How the file looked when it was last read, and at the last poll. Nil if it was missing.
	read, polled os.FileInfo
	installed    [sha256.Size]byte
	// undecided says that the last attempt ended with Install neither taking nor refusing the file.
	undecided bool
}

// NewLoader returns a loader that has not read the file yet.
func NewLoader(path string, registry *Registry, log *slog.Logger) *Loader {
	return &Loader{path: path, registry: registry, log: log}
}

// Load reads the file, and gives it to Install even if it is unchanged. If that fails, the policies stay as they were.
func (l *Loader) Load() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.load(l.Install != nil)
}

// Reload is Load for a running server: it also logs a failure.
func (l *Loader) Reload() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reload(l.Install != nil)
}

func (l *Loader) reload(evenUnchanged bool) error {
	again := l.undecided
	err := l.load(evenUnchanged)
	switch {
	case err != nil && !l.undecided:
		l.log.Error("the policy file is refused; the old policies stay", "cause", err)
	case err != nil && !again:
		l.log.Error("the cluster has not confirmed the policy file; if it has changed, it will be offered again", "cause", err)
	}
	return err
}

// Failed says whether the last attempt to read the file failed.
func (l *Loader) Failed() bool { return l.failed.Load() }

func (l *Loader) load(evenUnchanged bool) (err error) {
	defer func() { l.failed.Store(err != nil) }()
	before := l.read
	l.read = l.look()
	l.undecided = false
	text, err := ReadFile(l.path)
	if err != nil {
		return err
	}
	digest := sha256.Sum256(text)
	if digest == l.installed && !evenUnchanged {
		return nil
	}
	file, err := ParseFile(l.path, text, l.registry.host.Used)
	if err != nil {
		return err
	}
	policies, overrides := file.Size()
	if l.Install != nil {
		file.Discard()
		err = l.Install(text)
		l.undecided = err != nil && !errors.Is(err, ErrRefused)
	} else {
		err = l.registry.Install(file)
	}
	if l.undecided && digest != l.installed {
		// It may have taken effect, so going back to the old text is a change too.
		l.read = before
		l.installed = [sha256.Size]byte{}
	}
	if err == nil {
		l.installed = digest
		l.log.Info("read the policy file", "path", l.path, "policies", policies, "overrides", overrides)
	}
	return err
}

// look follows symbolic links, which is how Kubernetes swaps a ConfigMap.
func (l *Loader) look() os.FileInfo {
	info, _ := os.Stat(l.path)
	return info
}

func unchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

// Poll reloads the file if its text has changed, but not since the last Poll.
func (l *Loader) Poll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.look()
	steady := !unchanged(now, l.read) && unchanged(now, l.polled)
	l.polled = now
	if steady {
		_ = l.reload(false) // it logs
	}
}

// Watch polls until ctx ends.
func (l *Loader) Watch(ctx context.Context) {
	ticks := time.Tick(pollInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			l.Poll()
		}
	}
}
