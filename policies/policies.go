// Package policies embeds the packs: a ready-made policy folder for each shop system. Each pack
// also contains the config file that `countersign init` puts beside the folder.
package policies

import (
	"embed"
	"io/fs"
	"path"
)

// Packs contains a folder for each pack.
//
//go:embed */*.yaml */*.rego
var Packs embed.FS

// Names returns the packs' names, in order.
func Names() []string {
	names, _ := fs.Glob(Packs, "*/tools.yaml") // fails only for a bad pattern
	for i, name := range names {
		names[i] = path.Dir(name)
	}
	return names
}
