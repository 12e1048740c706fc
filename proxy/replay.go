package proxy

import (
	"context"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/authoring/replay"
	"countersign/proxy/internal/policy/catalog"
)

// ReplayQuery chooses recorded calls. Its zero fields choose all.
type ReplayQuery = replay.Query

// ReplaySummary says what a proposed policy would change.
type ReplaySummary = replay.Summary

// Replay decides recorded calls again under the folder at dir. It changes nothing,
// and reaches no upstream.
func Replay(ctx context.Context, file, dir string, q ReplayQuery) (summary *ReplaySummary, err error) {
	err = onLiveState(ctx, file, func(d *admin.Service, _ *admin.Actor) error {
		proposed, err := catalog.Open(catalog.Under(d.Config, dir))
		if err == nil {
			summary, err = replay.Run(ctx, d, proposed, q)
		}
		return err
	})
	return summary, err
}
