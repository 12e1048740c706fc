package yamlfile_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/yamlfile"
)

// asJSON returns a YAML file's content as JSON, or the mistakes in it.
func asJSON(text string) string {
	var report yamlfile.Report
	root := yamlfile.Parse("f.yaml", []byte(text), &report)
	if report.RefuseDoubts(); report.Err() != nil {
		return report.Error()
	}
	return string(exactjson.Encode(root.Value()))
}

func TestValuesKeepWhatTheySay(t *testing.T) {
	for text, want := range map[string]string{
		"[10.50, 1e3, 1_000, +5, 123456789012345678901234567890]": `[10.50,1e3,1000,5,123456789012345678901234567890]`,
		"[007, 0x1F, 0o17, .inf, .nan, '5', !!str 5]":             `["007","0x1F","0o17",".inf",".nan","5","5"]`,
		"[no, NO, true, ~, 2026-01-02, 12:30]":                    `["no","NO",true,null,"2026-01-02","12:30"]`,
		"a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}":                   `{"a":{"p":1,"q":2},"b":{"p":1,"q":3}}`,
		"---\na: |\n  one\n  two\n":                               `{"a":"one\ntwo\n"}`,
		"200: ok\n'a b': c":                                       `{"200":"ok","a b":"c"}`,
		"blocked: {subjects: [user:42]}":                          `{"blocked":{"subjects":["user:42"]}}`,
		"{direct: true, scopes: [orders:read]}":                   `{"direct":true,"scopes":["orders:read"]}`,
		"{orders:read: {max_ttl: 5m}, after?: http://a/b?c}":      `{"after?":"http://a/b?c","orders:read":{"max_ttl":"5m"}}`,
		"a: 10\u00a0EUR # \u00a0\nb: '\u00a0'\n---\n":             "{\"a\":\"10\u00a0EUR\",\"b\":\"\u00a0\"}",
		"# nothing\n": `null`,
	} {
		if got := asJSON(text); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestEveryEditorsFileReadsTheSame(t *testing.T) {
	const clean = "# é\na: |\n  one\n  two\nb: [é, 1]\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, text := range []string{windows, "\ufeff" + windows, wide, strings.TrimSpace(clean)} {
		if got, want := asJSON(text), asJSON(clean); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestWhatIsNotOneDocumentIsRefusedAtItsLine(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 9 {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	for text, want := range map[string]string{
		"a: 1\nb: 2\na: 3":           "f.yaml:3: not valid YAML",
		"a: 1\r\nb: [\r\n":           "f.yaml:2: not valid YAML",
		"a:\n\tb: 1":                 "f.yaml:2: not valid YAML",
		"a: 1\n---\nb: 2":            "f.yaml:3: a second YAML document",
		"a: 1\nb: *nowhere":          `f.yaml:2: not valid YAML: unknown anchor 'nowhere'`,
		"a: !!binary aGk=":           "f.yaml:1: the tag !!binary is not supported",
		"a: !!str {b: 1}":            "f.yaml:1:",
		"a: {<<: 5}":                 "f.yaml:1: << merges keys and values",
		"a: 1\n? [b]\n: 1":           "f.yaml:2: a key must be plain or quoted text",
		"a: 1\nb: {c: 1\nd: 2\n":     "flow mapping that starts on line 2",
		"a: 1\n```yaml\nb: 2\n```":   "f.yaml:2: this line is a Markdown code fence",
		"a:\n\u00a0\u00a0b: 1":       "f.yaml:2: this line has a non-breaking space (U+00A0)",
		"a: 1\nb:\u00a02\nc: 3":      "f.yaml:2: this line has a non-breaking space (U+00A0)",
		"a: [user:41,\u00a0user:42]": "f.yaml:1: this line has a non-breaking space (U+00A0)",
		"a: 1\nb: 2\u200b":           "f.yaml:2: this line has an unusual or invisible space (U+200B)",
		"a: &a [*a]":                 "64 levels",
		bomb:                         "500000 values",
		strings.Repeat("[", 66) + strings.Repeat("]", 66): "f.yaml:1: the file has more than 500000 values or 64 levels",
		strings.Repeat("[", 1<<20):                        "f.yaml:1: not valid YAML",
		strings.Repeat("#", yamlfile.MaxBytes+1):          "f.yaml: the file is larger than 4 MiB",
	} {
		if got := asJSON(text); !strings.Contains(got, want) {
			t.Errorf("%.40q:\n got %.200s\nwant %s", text, got, want)
		}
	}
}

func TestLooseSpellingsOfVersion1AreReadAndDoubted(t *testing.T) {
	for text, want := range map[string]string{
		`{USD:100, EUR:"5", blocked: [user:42]}`: `{"EUR":"5","USD":100,"blocked":["user:42"]}`,
		"a: [1, '2']#note\nb: |\n  3\n":          `{"a":[1,"2"],"b":"3\n"}`,
		"%YAML 1.2\n---\na: 1":                   `{"a":1}`,
		`{"a": "\ud83d\ude00"}`:                  `{"a":"😀"}`,

		"a: &x {tools:[b], c:{d: true, e: ~}}\nf: {<<: *x, tools: !!str 1}": `{"a":{"c":{"d":true,"e":null},"tools":["b"]},` +
			`"f":{"c":{"d":true,"e":null},"tools":"1"}}`,
	} {
		var report yamlfile.Report
		root := yamlfile.Parse("f.yaml", []byte(text), &report)
		if root == nil || string(exactjson.Encode(root.Value())) != want || len(report.Doubts) == 0 {
			t.Errorf("%q: got %+v with %+v, want %s and a doubt", text, root, report, want)
		}
	}
}

type settings struct {
	Name    string           `yaml:"name,required"`
	Count   int              `yaml:"count"`
	On      bool             `yaml:"on"`
	Timeout time.Duration    `yaml:"timeout"`
	Tags    []string         `yaml:"tags"`
	Limits  map[string]int64 `yaml:"limits"`
}

func decode(text string) (settings, error) {
	var report yamlfile.Report
	s := settings{Timeout: time.Minute}
	if root := yamlfile.Parse("f.yaml", []byte(text), &report); root != nil {
		root.Decode(&s)
	}
	return s, report.Err()
}

func TestDecodeKeepsDefaultsAndTakesQuotedNumbers(t *testing.T) {
	got, err := decode("name: 007\ncount: '5'\non: True\ntimeout:\ntags: [1.0]\nlimits: {USD: 9_007_199_254_740_993}")
	want := settings{"007", 5, true, time.Minute, []string{"1.0"}, map[string]int64{"USD": 9007199254740993}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestDecodeReportsEveryMistakeInOrder(t *testing.T) {
	_, err := decode("count: 1.5\non: yes\ntimeout: 30\ntags: a\nlimits:\n  100%d: -1\ntimeuot: 1s\nzzzzzz: 1")
	const want = `f.yaml:1: "name" is required
f.yaml:1: count: "1.5" is not a whole number of zero or more
f.yaml:2: on: "yes" is not true or false
f.yaml:3: timeout: "30" is not a positive duration, such as 30s, 5m or 24h
f.yaml:4: tags: expected a list, such as [a, b], found a string
f.yaml:6: limits.100%d: "-1" is not a whole number of zero or more
f.yaml:7: unknown key "timeuot"; did you mean "timeout"?
f.yaml:8: unknown key "zzzzzz"; the nearest is "count" (known: count, limits, name, on, tags, timeout)`
	if err == nil || err.Error() != want {
		t.Errorf("got:\n%v\nwant:\n%s", err, want)
	}
}

func FuzzAFileIsReadOrRefused(f *testing.F) {
	f.Add("name: a\ntags: [b, 1e3]\nlimits: &l {USD: 1}\nx: {<<: *l}\ny: !!str 1\nz: >\n  t\n")
	f.Fuzz(func(t *testing.T, text string) {
		var report yamlfile.Report
		root := yamlfile.Parse("f.yaml", []byte(text), &report)
		if (root == nil) == (report.Err() == nil) {
			t.Fatalf("got %v and %v", root, report.Err())
		}
		if root != nil {
			if _, err := exactjson.Decode(exactjson.Encode(root.Value()), exactjson.Generous); err != nil {
				t.Errorf("the value is not JSON: %v", err)
			}
			root.Decode(&settings{})
		}
	})
}
