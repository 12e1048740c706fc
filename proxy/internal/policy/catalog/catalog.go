// Package catalog is a policy folder, compiled: the tools that agents can ask
// for, how each ask becomes a request to the shop, and how the reply is read.
//
// A Catalog never changes, does no I/O, and is safe for concurrent use. Its
// version is the hash of the files that decide, so tools and rules are released
// and rolled back together.
package catalog

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
	"countersign/proxy/internal/value/yamlfile"
)

const defaultMaxTTL = 15 * time.Minute

// Catalog is tools.yaml with the rules and data beside it.
type Catalog struct {
	At         *yamlfile.Node       `yaml:"-"`
	Format     int                  `yaml:"version,required"`
	Scopes     map[string]Scope     `yaml:"scopes"`
	Currencies money.Currencies     `yaml:"currencies"`
	Resources  map[string]*Resource `yaml:"resources"`
	Tools      map[string]*Tool     `yaml:"tools,required"`
	Budgets    map[string]*Budget   `yaml:"budgets"`
	Removed    []string             `yaml:"removed"`

	Version string
	Files   Files
	Data    exactjson.Object
	Policy  *engine.Policy
	// Warnings are about what version 2 would refuse or decide otherwise, and about
	// rules that can be dropped silently.
	Warnings []yamlfile.Finding

	dir    string
	routes []*Route
}

// Scope says whether an agent may hold a scope, and for how long.
type Scope struct {
	MaxTTL   time.Duration `yaml:"max_ttl"`
	Delegate *bool         `yaml:"delegate"`
}

// Lifetime returns how long a delegated token with the scope may live. It is
// false for a scope that is not listed, or that no agent may hold.
func (c *Catalog) Lifetime(scope string) (time.Duration, bool) {
	s, listed := c.Scopes[scope]
	return cmp.Or(s.MaxTTL, defaultMaxTTL), listed && (s.Delegate == nil || *s.Delegate)
}

// Options are what the operator's file adds to a folder.
type Options struct {
	Dir         string        // put before file names in messages
	Upstreams   []string      // the names that requests may use; nil for any
	TokenClaims []string      // the keys of principal.claims; nil for any
	PolicyTime  time.Duration // the limit of one evaluation
	Observer    engine.Observer
	// Stored is for a version that has served. Operations that were sent under it
	// depend on it, so it loads even if today's checks would refuse it. A part that
	// no longer compiles gives an error when it is used.
	Stored bool
}

// Under returns how the folder at dir is compiled under an operator's file. With
// none, it may name any upstream and claim.
func Under(operator *config.Config, dir string) Options {
	if operator == nil {
		return Options{Dir: dir, PolicyTime: config.Defaults().Limits.PolicyTime}
	}
	options := Options{Dir: dir, Upstreams: slices.Sorted(maps.Keys(operator.Upstreams)), PolicyTime: operator.Limits.PolicyTime}
	if len(operator.Issuers) > 0 {
		options.TokenClaims = []string{}
	}
	for _, issuer := range operator.Issuers {
		options.TokenClaims = slices.AppendSeq(options.TokenClaims, maps.Keys(issuer.TokenClaims.Extra))
	}
	return options
}

// compiler turns the decoded files into a Catalog.
type compiler struct {
	*Catalog
	options    Options
	report     yamlfile.Report
	dataBroken bool
}

// Compile checks everything that can be checked without a call. When there are
// mistakes the error is a *yamlfile.Report of all of them, and the Catalog, if
// any, is fit only for a checker to look at.
func Compile(files Files, options Options) (*Catalog, error) {
	c := &compiler{Catalog: &Catalog{Files: files, Version: files.Version(), Data: exactjson.Object{}, dir: options.Dir}, options: options}
	root := c.parse(toolsFile)
	if root == nil {
		c.readData()
		engine.CheckSyntax(c.modules(), &c.report)
		return nil, c.report.Err()
	}
	root.Decode(c.Catalog)
	root.Version(2)
	c.readData()
	c.weighDoubts()
	c.checkRemoved()
	for _, section := range []string{"resources", "tools", "budgets"} {
		c.checkFormerNames(root.Key(section))
	}
	c.checkCurrencies()
	dropEmpty(root.Key("resources"), c.Resources)
	dropEmpty(root.Key("tools"), c.Tools)
	dropEmpty(root.Key("budgets"), c.Budgets)

	// Rules need the shape of each tool's input, and expressions need the rules.
	source := engine.Source{
		Version2: c.Version2(), Modules: c.modules(), Data: c.Data, DataFile: c.path(dataFile), DataBroken: c.dataBroken,
		Inputs: map[string]*engine.Shape{}, Currencies: c.Currencies, Timeout: options.PolicyTime, Observer: options.Observer,
	}
	for name, tool := range c.Tools {
		c.outlineTool(name, tool)
		source.Inputs[name] = tool.inputShape()
	}
	c.Policy = engine.Compile(source, &c.report)
	for name, resource := range c.Resources {
		c.compileResource(name, resource)
	}
	for _, tool := range c.Sorted() {
		c.compileTool(tool)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Budgets)) {
		c.compileBudget(name, c.Budgets[name])
	}
	c.compileRules()
	c.sortRoutes()
	c.selectUsedParts()
	if options.Stored && !c.report.Misread && !c.dataBroken { // else a newer release wrote it
		return c.Catalog, nil
	}
	c.warnOfVersion1()
	for _, warning := range c.Policy.Warnings() {
		c.warn(warning.Pos, warning.Kind, warning.Message)
	}
	return c.Catalog, c.report.Err()
}

// Sorted returns the tools by name.
func (c *Catalog) Sorted() []*Tool {
	return slices.SortedFunc(maps.Values(c.Tools), func(a, b *Tool) int { return cmp.Compare(a.Name, b.Name) })
}

func (c *compiler) path(name string) string { return filepath.Join(c.options.Dir, name) }

func (c *compiler) modules() map[string]string {
	modules := map[string]string{}
	for name, text := range c.Files {
		if strings.HasSuffix(name, ".rego") {
			modules[c.path(name)] = text
		}
	}
	return modules
}

func (c *compiler) parse(name string) *yamlfile.Node {
	return yamlfile.Parse(c.path(name), []byte(c.Files[name]), &c.report)
}

func (c *compiler) readData() {
	if strings.TrimSpace(c.Files[dataFile]) == "" {
		return
	}
	switch root := c.parse(dataFile); {
	case root.IsMapping():
		c.Data = root.Value().(exactjson.Object)
	case root == nil:
		c.dataBroken = true
	case root.Present():
		root.Errorf("expected keys and values")
	}
}

func (c *compiler) checkCurrencies() {
	const maxPlaces = 18
	upper := money.Currencies{}
	for code, places := range c.Currencies {
		if upper[strings.ToUpper(code)] = places; places > maxPlaces {
			c.At.Key("currencies").Key(code).Errorf("at most %d decimal places", maxPlaces)
		}
	}
	c.Currencies = upper
}

func dropEmpty[T any](at *yamlfile.Node, entries map[string]*T) {
	for name, entry := range entries {
		if entry == nil {
			at.Key(name).Errorf("expected keys and values")
			delete(entries, name)
		}
	}
}

// checkName reports a name that is not a key of known.
func checkName[T any](at *yamlfile.Node, kind, name string, known map[string]T) bool {
	_, ok := known[name]
	if !ok && name != "" {
		at.Errorf("there is no %s %q%s", kind, name, yamlfile.Suggest(name, slices.Collect(maps.Keys(known))))
	}
	return ok
}
