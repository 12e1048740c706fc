package packs_test

import (
	"testing"

	"countersign/proxy/internal/test/gatewaytest"
)

func TestVendureAndPayPalPassAStrictCheckAsInitWritesThem(t *testing.T) {
	w := gatewaytest.NewWorld(t)
	for _, pack := range []string{"vendure", "paypal"} {
		file := pack + "/countersign.yaml"
		mustPrint(w, "Wrote", "init", pack, pack)
		mustPrint(w, "0 mistakes, 0 warnings", "check", "--strict", "-c", file)
		mustPrint(w, "0 failed, 0 skipped", "test", "--min-coverage", "100", "-c", file)
	}
}
