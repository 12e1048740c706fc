package packs_test

import (
	"strings"
	"testing"

	"countersign/proxy/internal/test/gatewaytest"
)

func TestEachPackPassesCheckAndTestAsInitWritesIt(t *testing.T) {
	w := gatewaytest.NewWorld(t)
	for _, pack := range []string{"stripe", "shopify", "woocommerce", "medusa"} {
		file := pack + "/countersign.yaml"
		for _, step := range []struct {
			args []string
			want string
		}{
			{[]string{"init", pack, pack}, ""},
			{[]string{"check", "-c", file}, "0 mistakes, 0 warnings"},
			{[]string{"test", "-c", file}, "0 failed, 0 skipped"},
		} {
			if output, code := w.Command(step.args...); code != 0 || !strings.Contains(output, step.want) {
				t.Errorf("%v: exit code %d\n%s", step.args, code, output)
			}
		}
	}
}
