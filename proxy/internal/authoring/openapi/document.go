package openapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v4"

	"countersign/proxy/internal/value/yamlfile"
)

// maxBytes limits the size of each file of a document. For comparison, Stripe's document is 8 MiB.
const maxBytes = 64 << 20

// swaggerKey is a quick test for Swagger 2, so that a large version 3 document is not parsed twice.
var swaggerKey = regexp.MustCompile(`swagger["']?\s*:`)

// Document is an OpenAPI document, with Swagger 2 converted to version 3.
type Document struct{ spec *openapi3.T }

// Open reads OpenAPI 3.0, 3.1 or Swagger 2, as JSON or YAML. It follows a $ref to
// another file in the document's folder or below it, and to nowhere else.
func Open(path string) (*Document, error) {
	if strings.Contains(path, "://") {
		return nil, fmt.Errorf("%s: download the document, and name the file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := readText(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	spec, err := parse(data, filepath.Dir(path), &url.URL{Path: filepath.Base(path)})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Document{spec}, nil
}

func parse(data []byte, dir string, location *url.URL) (*openapi3.T, error) {
	loader := openapi3.NewLoader()
	loader.ReadFromURIFunc = func(_ *openapi3.Loader, ref *url.URL) ([]byte, error) {
		if ref.Scheme != "" || ref.Host != "" {
			return nil, fmt.Errorf("$ref to %s: download it beside the document, and refer to the file", ref)
		}
		file, err := os.OpenInRoot(dir, filepath.FromSlash(ref.Path))
		if err != nil {
			return nil, fmt.Errorf("$ref to a file that is not in the document's folder: %w", err)
		}
		return readText(file)
	}
	if swaggerKey.Match(data) {
		if spec, isSwagger, err := parseSwagger(data, loader, location); isSwagger {
			return spec, err
		}
	}
	spec, err := loader.LoadFromDataWithPath(data, location)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(spec.OpenAPI, "3.") {
		return nil, errors.New(`not an OpenAPI document: it has neither "openapi: 3.x" nor "swagger: 2.0"`)
	}
	return spec, nil
}

// parseSwagger converts a Swagger 2 document to version 3. The bool is false if the document turns
// out not to be Swagger.
func parseSwagger(data []byte, loader *openapi3.Loader, location *url.URL) (*openapi3.T, bool, error) {
	if !json.Valid(data) {
		var err error
		if data, err = yamlToJSON(data); err != nil {
			return nil, true, err
		}
	}
	var top map[string]json.RawMessage
	if json.Unmarshal(data, &top) != nil || top["swagger"] == nil {
		return nil, false, nil
	}
	// A draft needs neither key. In YAML their versions are often written as numbers, which the
	// library refuses.
	delete(top, "swagger")
	delete(top, "info")
	data, _ = json.Marshal(top)
	var old openapi2.T
	if err := json.Unmarshal(data, &old); err != nil {
		return nil, true, err
	}
	spec, err := openapi2conv.ToV3WithLoader(&old, loader, location)
	return spec, true, err
}

// yamlToJSON converts YAML to JSON. Dates, and keys such as 200, become strings.
func yamlToJSON(data []byte) ([]byte, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return nil, err
	}
	var asText func(*yaml.Node)
	asText = func(n *yaml.Node) {
		for i, child := range n.Content {
			if isKey := n.Kind == yaml.MappingNode && i%2 == 0; (isKey && child.Tag != "!!merge") || child.Tag == "!!timestamp" {
				child.Tag = "!!str"
			}
			asText(child)
		}
	}
	asText(&root)
	var value any
	if err := root.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

func readText(file *os.File) ([]byte, error) {
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("the file is larger than %d MiB", maxBytes>>20)
	}
	return yamlfile.Text(data), err
}
