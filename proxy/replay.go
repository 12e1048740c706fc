package proxy

import (
	"context"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/authoring/replay"
	"countersign/proxy/internal/policy/catalog"
)

// ReplayQuery selects recorded calls. A field with its zero value matches every call.
type ReplayQuery = replay.Query

// ReplaySummary says what a proposed policy would change.
type ReplaySummary = replay.Summary

// Replay decides recorded calls again under the folder at dir. It changes nothing,
// and reaches no upstream.
func Replay(ctx context.Context, file, dir string, q ReplayQuery) (summary *ReplaySummary, err error) {
	err = onLiveState(ctx, file, func(service *admin.Service, _ *admin.Actor) error {
		proposed, err := catalog.Open(catalog.Under(service.Config, dir))
		if err == nil {
			summary, err = replay.Run(ctx, service, proposed, q)
		}
		return err
	})
	return summary, err
}
