package exactjson_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"countersign/proxy/internal/value/exactjson"
)

func decode(t *testing.T, text string) any {
	t.Helper()
	value, err := exactjson.Decode([]byte(text), exactjson.Generous)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func TestValuesKeepWhatTheySay(t *testing.T) {
	for _, c := range []struct{ in, encoded, canonical string }{
		{`9007199254740993`, `9007199254740993`, `9007199254740993`},
		{`123456789012345678901234567890`, `123456789012345678901234567890`, `123456789012345678901234567890`},
		{`[10.50, 1e2, 1E-2, -0, 0.0]`, `[10.50,1e2,1E-2,-0,0.0]`, `[10.5,100,0.01,0,0]`},
		{`1e999999999`, `1e999999999`, `1e999999999`},
		{"\ufeff{\r\n \"b\": null, \"a\": [true, {}, []]\r\n}\r\n", `{"a":[true,{},[]],"b":null}`, `{"a":[true,{},[]],"b":null}`},
		{`"\u00e9<\/\n\ud83d\ude00"`, `"é</\n😀"`, `"é</\n😀"`},
	} {
		value := decode(t, c.in)
		if got := string(exactjson.Encode(value)); got != c.encoded {
			t.Errorf("Encode(%s) = %s, want %s", c.in, got, c.encoded)
		}
		if got := string(exactjson.Canonical(value)); got != c.canonical {
			t.Errorf("Canonical(%s) = %s, want %s", c.in, got, c.canonical)
		}
	}
}

func TestDecodeRefusesWhatParsersDisagreeOn(t *testing.T) {
	for in, want := range map[string]string{
		``:                          "empty",
		" \n":                       "empty",
		`{"amount":1,"amount":2}`:   `the key "amount" is given twice`,
		`{"x":{"a":1,"\u0061":2}}`:  `the key "a" is given twice`,
		"\"\xff\"":                  "invalid JSON at byte 1",
		`"\ud800"`:                  "invalid JSON",
		`{} {}`:                     "more data follows the JSON value at byte 2",
		`{"a":1,}`:                  "invalid JSON",
		`{"a":[1`:                   "invalid JSON",
		`[01]`:                      "invalid JSON",
		`NaN`:                       "invalid JSON",
		`[[[[]]]]`:                  "over the limit of 3 levels",
		`[1,2,3,4]`:                 "over the limit of 3 items",
		`{"a":1,"b":2,"c":3,"d":4}`: "over the limit of 3 members",
	} {
		_, err := exactjson.Decode([]byte(in), exactjson.Limits{Depth: 3, Items: 3})
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, exactjson.ErrTooLarge) != strings.HasPrefix(want, "over") {
			t.Errorf("%q: got %v, want %q", in, err, want)
		}
	}
	if _, err := exactjson.Decode([]byte(`{"a":[[1,2,3]],"b":2,"c":3}`), exactjson.Limits{Depth: 3, Items: 3}); err != nil {
		t.Errorf("a document at its limits: %v", err)
	}
}

func TestEqualComparesNumbersByValue(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{`{"a":10.50,"b":1}`, `{"b":1.0,"a":1.05e1}`, true},
		{`9007199254740993`, `9007199254740992`, false},
		{`0.1`, `0.10000000000000001`, false},
		{`1`, `"1"`, false},
		{`[1,2]`, `[2,1]`, false},
		{`{"a":null}`, `{}`, false},
	} {
		a, b := decode(t, c.a), decode(t, c.b)
		if exactjson.Equal(a, b) != c.want || (exactjson.Hash(a) == exactjson.Hash(b)) != c.want {
			t.Errorf("%s and %s: want equal = %v", c.a, c.b, c.want)
		}
	}
}

// Stored digests and keys depend on these bytes.
func TestHashesAreStable(t *testing.T) {
	if got := exactjson.Hash(exactjson.Object{}); got != "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a" {
		t.Errorf("the hash of {} is %s", got)
	}
	if exactjson.Key("a", "bc") == exactjson.Key("ab", "c") {
		t.Error("two tuples share a key")
	}
}

func TestUnmarshalKeepsNumbers(t *testing.T) {
	var stored struct{ Args exactjson.Object }
	if err := exactjson.Unmarshal([]byte(`{"Args":{"order":{"id":9007199254740993}}}`), &stored); err != nil {
		t.Fatal(err)
	}
	if id, _ := exactjson.Lookup(stored.Args, "order", "id"); id != json.Number("9007199254740993") {
		t.Errorf("got %#v", id)
	}
	if _, found := exactjson.Lookup(stored.Args, "order", "id", "deeper"); found {
		t.Error("found a key inside a number")
	}
}

func FuzzDecodeAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"a":[1.50,"\u00e9",null,true]}`, `{"a":1,"a":2}`, `-0e-00`, "\ufeff[]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err := exactjson.Decode([]byte(text), exactjson.Generous)
		if err != nil {
			return
		}
		var standard any
		if err := exactjson.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &standard); err != nil || !reflect.DeepEqual(value, standard) {
			t.Fatalf("got %#v; encoding/json has %#v, %v", value, standard, err)
		}
		if again := decode(t, string(exactjson.Encode(value))); !reflect.DeepEqual(value, again) {
			t.Errorf("%#v came back as %#v", value, again)
		}
		if !exactjson.Equal(value, decode(t, string(exactjson.Canonical(value)))) {
			t.Errorf("the canonical form of %s is another value", text)
		}
	})
}

func FuzzNumberKeepsItsValue(f *testing.F) {
	for _, seed := range []string{"10.50", "-0", "1e63", "1e-99", "+1", "007", "9223372036854775808"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plain, ok := exactjson.Number(text)
		if !ok {
			return
		}
		before, _ := new(big.Rat).SetString(text)
		after, _ := new(big.Rat).SetString(string(plain))
		if again, _ := exactjson.Number(string(plain)); !json.Valid([]byte(text)) || before.Cmp(after) != 0 || again != plain {
			t.Errorf("%q became %q, and then %q", text, plain, again)
		}
	})
}

func TestAFlawMattersOnlyInASelectedPart(t *testing.T) {
	keep := &exactjson.Selection{}
	keep.Add("items", exactjson.Each, "id")
	for _, flaw := range []string{`1, "K": 2`, "\"caf\xe9\"", `"\ud83d"`, "\"two\nlines\"", `{"a": 1, "a": 2}`} {
		for key, refused := range map[string]bool{"note": false, "id": true} {
			document := `{"items": [{"K": ` + flaw + `}], "K\ud83d": 1}`
			part, err := exactjson.DecodePart([]byte(strings.ReplaceAll(document, "K", key)), exactjson.Generous, keep, nil)
			if (err != nil) != refused || (!refused && string(exactjson.Encode(part)) != `{"items":[{}]}`) {
				t.Errorf("%q under %s gives %v, %v", flaw, key, part, err)
			}
		}
	}
}

func FuzzAPartSaysWhatTheWholeSays(f *testing.F) {
	f.Add([]byte("{\"x\": \"\xff\n\", \"c\": \"\\ufffd\"}"))
	f.Add([]byte(`{"a": [{"b": 1, "c": {"d": 2}}, 3, null], "c" : {"b": [ [], {} ]}, "e": "\u0061"}`))
	f.Add([]byte(`{"x": {"k": 1, "k": 2}}`))
	f.Add([]byte("\ufeff [ {} , [[[[[[1]]]]]] ]"))
	keep := &exactjson.Selection{}
	keep.Add("a", "b")
	keep.Add("c")
	limits := exactjson.Limits{Depth: 6, Items: 8, Values: 40}
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, err := exactjson.Decode(data, limits)
		part, partErr := exactjson.DecodePart(data, limits, keep, nil)
		top, topErr := exactjson.DecodeTop(data, limits)
		if (err == nil && partErr != nil) || fmt.Sprint(err) != fmt.Sprint(topErr) {
			t.Fatalf("the errors are %v, %v and %v", err, partErr, topErr)
		}
		if err != nil && partErr == nil { // the flaw is in a part that is not selected
			// Whatever way a lenient parser reads the flaw, it must find the same selected values.
			withoutControls := bytes.Map(func(r rune) rune { return max(r, ' ') }, bytes.TrimPrefix(data, []byte("\ufeff")))
			if err := exactjson.Unmarshal(withoutControls, &whole); err != nil {
				t.Fatalf("a document without a clear structure was read: %v", err)
			}
			top = whole
		}
		want, _ := keep.Cut(whole)
		if got, _ := keep.Cut(part); !exactjson.Equal(got, want) || !exactjson.Equal(top, whole) {
			t.Errorf("the part is %s and the top %s, of %s", exactjson.Encode(part), exactjson.Encode(top), exactjson.Encode(whole))
		}
	})
}
