package fleet

import (
	"testing"

	"countersign/proxy/internal/store"
	"countersign/proxy/internal/store/redis/redistest"
	"countersign/proxy/internal/test/simulation"
)

func TestSimulationOnRedis(t *testing.T) {
	server := redistest.Start(t, "appendfsync no") // no story crashes Redis, so it need not sync its disk
	open := func(t *testing.T) store.Store { return redistest.Open(t, redistest.Options(server)) }
	t.Run("careless shop", func(t *testing.T) { simulation.Simulation{Open: open}.Run(t, 30) })
	t.Run("shop that honours keys", func(t *testing.T) { simulation.Simulation{Open: open, Resend: true}.Run(t, 10) })
}
