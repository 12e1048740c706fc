package versions

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/panics"
)

const (
	// Folders are polled and hashed instead of watched, because polling works the same for an
	// editor, a swapped symbolic link and a network mount. New content is loaded only when two
	// polls in a row agree. That skips a half-finished copy, or a swap that happened between the
	// reads of two files.
	pollInterval = time.Second
	nudgeSettle  = 100 * time.Millisecond

	pruneInterval = time.Hour
	leaveTimeout  = 2 * time.Second
	maxErrorBytes = 8 << 10
)

// Settings say which folders a Reloader loads.
type Settings struct {
	Main      catalog.Options
	Candidate catalog.Options // there is no candidate if its Dir is empty
	Enforce   Enforce
}

// Reloader loads the policy folders into a Registry whenever they change on disk, and reports the
// result. Call Open, Start and Run, in that order.
type Reloader struct {
	registry *Registry
	settings Settings
	log      *slog.Logger

	nudged chan struct{}
	report *ledger.Doc[Replica]

	storeLost  bool // the store is not the one that the gateway started on
	unreleased bool // the main folder is not yet in the history of an adopted store

	mu      sync.Mutex // guards each source's Folder, which only Run changes
	sources []*source
}

// source is a policy folder on disk. Its content is identified by its policy version, or by the
// error text if it cannot be read.
type source struct {
	Folder
	options catalog.Options

	seen    string // the content at the last poll
	settled string // the content that was last loaded or refused, which is not tried again
}

// NewReloader returns a reloader that has not loaded anything yet.
func NewReloader(registry *Registry, settings Settings, log *slog.Logger) *Reloader {
	return &Reloader{registry: registry, settings: settings, log: log, nudged: make(chan struct{}, 1)}
}

// Open puts the main folder in force at startup. If the folder would drop a guard, the latest
// release serves instead, just as it would after a refused reload.
func (r *Reloader) Open(ctx context.Context, c *catalog.Catalog) error {
	main := &source{Folder: Folder{Role: Main, Version: c.Version}, options: r.settings.Main}
	r.sources = []*source{main}
	refusal := r.publish(ctx, Main, c)
	if _, drops := errors.AsType[*DropsError](refusal); !drops {
		return refusal
	}
	latest, err := r.registry.latest(ctx)
	if err == nil {
		c, err = r.registry.Version(ctx, latest)
	}
	if err != nil {
		return errors.Join(refusal, err)
	}
	r.registry.change(func(f *folders) { f.main = c })
	main.Version = latest
	r.note(main, latest, refusal)
	return nil
}

func (r *Reloader) publish(ctx context.Context, role string, c *catalog.Catalog) error {
	if err := r.admit(ctx, role, c); err != nil {
		return err
	}
	if role == Candidate {
		return r.registry.Propose(ctx, c, r.settings.Enforce)
	}
	return r.registry.Publish(ctx, c)
}

// Start loads the candidate, if there is one, and stores this replica's first status report.
func (r *Reloader) Start(ctx context.Context) error {
	if r.settings.Candidate.Dir != "" {
		c, err := catalog.Open(r.settings.Candidate)
		if err == nil {
			err = r.publish(ctx, Candidate, c)
		}
		if err != nil {
			return fmt.Errorf("candidate: %w", err)
		}
		r.mu.Lock()
		r.sources = append(r.sources, &source{Folder: Folder{Role: Candidate, Version: c.Version}, options: r.settings.Candidate})
		r.mu.Unlock()
	}
	host, _ := os.Hostname() // only for people to read
	r.report = &ledger.Doc[Replica]{
		Key:   "replica/" + rand.Text(),
		Value: Replica{Host: host, Process: os.Getpid(), Enforce: r.settings.Enforce},
	}
	r.storeReport(ctx)
	return nil
}

// Nudge asks for a reload now.
func (r *Reloader) Nudge() {
	select {
	case r.nudged <- struct{}{}:
	default:
	}
}

// Folders returns the status of each folder on this replica.
func (r *Reloader) Folders() []Folder {
	r.mu.Lock()
	defer r.mu.Unlock()
	folders := make([]Folder, len(r.sources))
	for i, s := range r.sources {
		folders[i] = s.Folder
	}
	return folders
}

// Run polls the folders and prunes old versions until ctx ends.
func (r *Reloader) Run(ctx context.Context) {
	defer r.leave(ctx)
	poll, prune := time.NewTimer(pollInterval), time.NewTimer(time.Minute)
	defer poll.Stop()
	defer prune.Stop()
	for {
		next := pollInterval
		select {
		case <-ctx.Done():
			return
		case <-prune.C:
			if err := r.registry.Prune(ctx); err != nil && !errors.Is(err, store.ErrConflict) && ctx.Err() == nil {
				r.log.Warn("old policy versions could not be dropped", "error", err)
			}
			prune.Reset(pruneInterval)
			continue
		case <-r.nudged:
			r.log.Info("reading the policy again")
			for _, s := range r.sources {
				s.seen, s.settled = "", ""
			}
			next = nudgeSettle
		case <-poll.C:
		}
		r.Look(ctx)
		poll.Reset(next)
	}
}

// Look polls each folder once. It loads a folder whose content is new and is the same as at the
// previous poll.
func (r *Reloader) Look(ctx context.Context) {
	r.followStore(ctx)
	for _, s := range r.sources {
		files, err := catalog.ReadFiles(os.DirFS(s.options.Dir))
		content := files.Version()
		if err != nil {
			err = fmt.Errorf("the policy folder %s: %w", s.options.Dir, err)
			content = err.Error()
		}
		if content != s.seen {
			s.seen = content
			continue
		}
		if content == s.settled {
			continue
		}
		s.settled = content
		if err == nil && content != s.Version {
			err = panics.Catch(func() error { return r.load(ctx, s, files) })
		}
		if ctx.Err() == nil {
			r.note(s, content, err)
		}
	}
	r.storeReport(ctx)
}

func (r *Reloader) load(ctx context.Context, s *source, files catalog.Files) error {
	c, err := catalog.Compile(files, s.options)
	if err != nil {
		return err
	}
	err = r.publish(ctx, s.Role, c)
	if _, drops := errors.AsType[*DropsError](err); err != nil && !drops {
		s.settled = "" // retry at the next poll, when the store may be back
		return fmt.Errorf("the version could not be stored: %w", err)
	}
	return err
}

func (r *Reloader) note(s *source, version string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err != nil:
		if text := fmt.Sprintf("%.*s", maxErrorBytes, err); text != s.Error {
			s.Error, s.Failures = text, s.Failures+1
			r.log.Error("the policy was not reloaded, so the last good version stays in use",
				"folder", s.Role, "policy_version", s.Version, "error", text)
		}
	case version != s.Version || s.Error != "":
		s.Version, s.Error, s.Reloads = version, "", s.Reloads+1
		r.log.Info("the policy was reloaded", "folder", s.Role, "policy_version", version)
	}
}

// storeReport stores this replica's status report if it has changed or is getting old. If that
// fails, the next poll tries again.
func (r *Reloader) storeReport(ctx context.Context) {
	tx, report := r.registry.ledger.Begin(store.Platform), r.report.Value
	report.At, report.Folders = tx.Now(), r.Folders()
	if slices.Equal(report.Folders, r.report.Value.Folders) && report.At.Sub(r.report.Value.At) < reportInterval {
		return
	}
	tx.Put(store.Put{Key: r.report.Key, Lists: []string{replicaList}, Expires: time.Now().Add(reportLife)}, report)
	if tx.Commit(ctx) == nil {
		r.report.Value = report
	}
}

func (r *Reloader) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	if report, err := ledger.Get[Replica](ctx, r.registry.ledger, store.Platform, r.report.Key); err == nil {
		tx := r.registry.ledger.Begin(store.Platform)
		report.Delete(tx)
		_ = tx.Commit(ctx) // if this fails, the report expires anyway
	}
}
