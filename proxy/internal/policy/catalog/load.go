package catalog

import (
	"errors"
	"slices"

	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/yamlfile"
)

// maxEach limits the number of ids in an `each` load. Ids that come from facts have no schema, and
// so no `maxItems` to limit them.
const maxEach = 1000

// Load is one entry of a tool's `load`. What it fetches becomes `facts.<Name>`.
type Load struct {
	At   *yamlfile.Node `yaml:"-"`
	Kind string         `yaml:"resource"`
	ID   *Template      `yaml:"id"`
	Each *Template      `yaml:"each"`

	Name     string
	Resource *Resource
	Used     *exactjson.Selection // the parts of the reply's body that are used
	Wave     int                  // a load depends only on the facts of loads in earlier waves
}

func (c *compiler) outlineLoads(t *Tool) {
	if t.Load.Present() && !t.Load.IsMapping() {
		t.Load.Errorf("expected keys and values")
	}
	for name, at := range t.Load.Entries() {
		load := &Load{At: at, Name: name, Kind: name}
		if !at.IsMapping() {
			load.ID = &Template{At: at}
		} else if at.Decode(load); (load.ID == nil) == (load.Each == nil) {
			at.Errorf(`give one of "id" and "each"`)
		}
		if checkName(at, "resource", load.Kind, c.Resources) {
			load.Resource = c.Resources[load.Kind]
		}
		t.Loads = append(t.Loads, load)
	}
}

func factsShape(loads []*Load) *engine.Shape {
	facts := engine.Object(nil)
	for _, load := range loads {
		if facts.Fields[load.Name] = load.Resource.shape(); load.Each != nil {
			facts.Fields[load.Name] = engine.List(load.Resource.shape())
		}
	}
	return facts
}

func (c *compiler) compileLoads(t *Tool) {
	for i, load := range t.Loads {
		earlier := t.Loads[:i]
		roots := engine.Roots{"args": t.Args.Outline(), "principal": t.principal, "facts": factsShape(earlier)}
		c.compileTemplate(load.ID, roots)
		c.compileTemplate(load.Each, roots)
		for _, ref := range slices.Concat(load.ID.Refs(), load.Each.Refs()) {
			for _, other := range earlier {
				if ref[0] == "facts" && (len(ref) == 1 || ref[1] == other.Name) {
					load.Wave = max(load.Wave, other.Wave+1)
				}
			}
		}
		for _, ref := range load.Each.Refs() {
			if ref[0] == "args" && !t.Args.Bounded(ref[1:]) {
				load.Each.At.Errorf(`the list needs a "maxItems" in "args"`)
			}
		}
	}
}

// IDs returns the ids to fetch: the single `id`, or the list that `each` gives.
func (l *Load) IDs(roots exactjson.Object) ([]any, error) {
	if l.Each == nil {
		id, err := l.ID.Eval(roots)
		return []any{id}, err
	}
	value, err := l.Each.Eval(roots)
	if err != nil {
		return nil, err
	}
	ids, ok := value.([]any)
	if !ok || len(ids) > maxEach {
		return nil, l.Each.wrap(errors.New("expected a list of at most 1,000 ids"))
	}
	return ids, nil
}

// Counted returns the load whose resource a budget with `per: [resource]` counts by. That is the
// locked load, or else the tool's only load. It returns nil if there is neither.
func (t *Tool) Counted() *Load {
	if t.Lock == nil && len(t.Loads) == 1 && t.Loads[0].Each == nil {
		return t.Loads[0]
	}
	return t.Lock
}

// chooseLock sets t.Lock to the load whose resource is locked while the write is sent. A tool with
// a single load locks that one by default.
func (c *compiler) chooseLock(t *Tool) {
	at := t.At.Key("lock")
	loads := map[string]*Load{}
	for _, load := range t.Loads {
		loads[load.Name] = load
	}
	switch {
	case t.LockName == "none":
	case t.LockName != "":
		if checkName(at, "load", t.LockName, loads) {
			t.Lock = loads[t.LockName]
		}
	case t.Counted() != nil:
		t.Lock = t.Counted()
	case len(t.Loads) > 0:
		t.At.Errorf(`"lock" is required when a write loads several resources: name one of the loads, or write "lock: none"`)
		return
	}
	if t.Lock != nil && t.Lock.Each != nil {
		at.Errorf(`a list cannot be locked; name the load of a single resource, or write "lock: none"`)
	}
	if (t.LockName == "none" || len(t.Loads) == 0) && t.Amount != nil && t.Amount.AtMost != nil {
		t.Amount.AtMost.At.Errorf("needs a locked resource, or two calls could each take the whole balance")
	}
}
