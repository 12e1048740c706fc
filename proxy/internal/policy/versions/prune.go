package versions

import (
	"context"
	"math"
	"slices"
	"time"

	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/store"
)

const keptList = "policies"

func filesKey(version string) string { return "policy/" + version }
func keptKey(version string) string  { return "kept/" + version }

// kept stands beside a version's files, so that pruning need not read them.
type kept struct {
	Version string        `json:"version"`
	Linger  time.Duration `json:"linger,omitempty"` // the longest `watch` or `unique_for` of its tools
	Idle    time.Time     `json:"idle,omitzero"`    // since when nothing has needed it
}

// AddTo stores a version in a commit, as needed now. Pruning that began earlier
// then fails, so what a commit pins is there.
func AddTo(tx *ledger.Tx, c *catalog.Catalog) {
	k := kept{Version: c.Version}
	for _, tool := range c.Tools {
		k.Linger = max(k.Linger, tool.Reconcile.Watch, tool.UniqueFor)
	}
	tx.Put(store.Put{Key: filesKey(c.Version)}, c.Files)
	tx.Put(store.Put{Key: keptKey(c.Version), Lists: []string{keptList}}, k)
}

// Prune drops the releases before the latest hundred, and the versions that
// nothing needs. A version is needed while it is among those releases, pinned,
// loaded by a replica or named by an operation that is not final. It is dropped
// once it has been idle for as long as a finished operation can be watched or shown.
func (s *Registry) Prune(ctx context.Context) error {
	// Read first: a version that is stored or pinned after this is left alone.
	versions, err := ledger.List[kept](ctx, s.ledger, store.Query{Tenant: store.Platform, List: keptList, Limit: math.MaxInt32})
	if err != nil {
		return err
	}
	releases, err := s.releases(ctx, math.MaxInt32)
	if err != nil {
		return err
	}
	tx, needed, changes := s.ledger.Begin(store.Platform), map[string]bool{}, 0
	for i, release := range releases {
		if i < historyLength {
			needed[release.Value.Version] = true
		} else {
			release.Delete(tx)
			changes++
		}
	}
	if err := s.findInUse(ctx, needed, versions); err != nil {
		return err
	}
	for _, doc := range versions {
		switch k := &doc.Value; {
		case needed[k.Version] && k.Idle.IsZero():
			continue
		case needed[k.Version]:
			k.Idle = time.Time{}
			doc.Put(tx, store.Put{Lists: []string{keptList}})
		case k.Idle.IsZero():
			k.Idle = tx.Now()
			doc.Put(tx, store.Put{Lists: []string{keptList}})
		case tx.Now().Sub(k.Idle) > k.Linger+s.ledger.Retention():
			files, err := ledger.Get[catalog.Files](ctx, s.ledger, store.Platform, filesKey(k.Version))
			if err != nil {
				return err
			}
			doc.Delete(tx)
			files.Delete(tx)
			s.compiled.Remove(k.Version)
		default:
			continue
		}
		changes++
	}
	if changes == 0 {
		return nil
	}
	return tx.Commit(ctx)
}

func (s *Registry) findInUse(ctx context.Context, needed map[string]bool, versions []*ledger.Doc[kept]) error {
	controls, err := s.ledger.Controls(ctx, store.Platform)
	if err != nil {
		return err
	}
	needed[controls.Pin()] = true
	replicas, err := s.Replicas(ctx)
	if err != nil {
		return err
	}
	for _, replica := range replicas {
		for _, folder := range replica.Folders {
			needed[folder.Version] = true
		}
	}
	if !slices.ContainsFunc(versions, func(doc *ledger.Doc[kept]) bool { return !needed[doc.Value.Version] }) {
		return nil
	}
	// In the order in which a sent operation moves, so that none slips past the scan.
	for _, state := range []operation.State{operation.Held, operation.Queued, operation.Sending, operation.Unknown, operation.Pending} {
		for e, err := range s.ledger.Scan(ctx, store.AnyTenant, ledger.InState(state)) {
			if err != nil {
				return err
			}
			needed[e.Op.Policy] = true
		}
	}
	return nil
}
