package catalog

import (
	"cmp"
	"slices"

	"countersign/proxy/internal/value/yamlfile"
)

// Names are the current and former names of a tool, a resource or a budget.
type Names struct {
	Name string
	Was  FormerNames `yaml:"was"`
}

// FormerNames are one name or a list of names, the oldest first.
type FormerNames []string

// UnmarshalNode reads a single name or a list of names.
func (f *FormerNames) UnmarshalNode(n *yamlfile.Node) {
	if n.IsSequence() {
		n.Decode((*[]string)(f))
		return
	}
	*f = make([]string, 1)
	n.Decode(&(*f)[0])
}

// StoredAs returns the name under which dedupe keys, locks and counters are stored. It is the
// oldest name, so that the policy versions before and after a rename share that state. They must
// share it while replicas run different versions, and after a rollback.
func (n *Names) StoredAs() string {
	if len(n.Was) > 0 {
		return n.Was[0]
	}
	return n.Name
}

// AllNames returns the current name and the former ones.
func (n *Names) AllNames() []string { return append([]string{n.Name}, n.Was...) }

// IsCalled reports whether name is among AllNames.
func (n *Names) IsCalled(name string) bool { return name == n.Name || slices.Contains(n.Was, name) }

type named interface {
	comparable
	IsCalled(name string) bool
}

// findNamed returns the entry that has or had a name, or nil.
func findNamed[T named](entries map[string]T, name string) (found T) {
	if entry, present := entries[name]; present {
		return entry
	}
	for _, entry := range entries {
		if entry.IsCalled(name) {
			return entry
		}
	}
	return found
}

// ToolCalled returns the tool that has or had one of the names, or nil. It is for
// names that were stored; agents know a tool only by its current name.
func (c *Catalog) ToolCalled(names ...string) *Tool {
	for _, name := range names {
		if tool := findNamed(c.Tools, name); tool != nil {
			return tool
		}
	}
	return nil
}

// ResourceCalled returns the resource that has or had a name, or nil.
func (c *Catalog) ResourceCalled(name string) *Resource { return findNamed(c.Resources, name) }

// checkFormerNames reports a name that two entries of a section would share.
func (c *compiler) checkFormerNames(section *yamlfile.Node) {
	taken := map[string]string{}
	for name := range section.Entries() {
		taken[name] = name
	}
	for name, entry := range section.Entries() {
		var was FormerNames
		at := entry.Key("was")
		at.Decode(&was)
		c.needVersion2(at)
		for _, former := range was {
			if other, again := taken[former]; again || former == "" {
				at.Errorf("%q cannot be a former name here, because it names %s", former, cmp.Or(other, "nothing"))
			}
			taken[former] = name
		}
	}
}
