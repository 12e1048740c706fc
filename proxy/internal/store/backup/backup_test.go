package backup_test

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"strings"
	"testing"

	"countersign/proxy/internal/store"
	"countersign/proxy/internal/store/backup"
)

// items is a fake store that contains a list of items. storetest tests backups of the real stores.
type items struct {
	store.Store
	list []store.Item
	err  error
}

func (s *items) Export(_ context.Context, yield func(store.Item) error) error {
	for _, item := range s.list {
		if err := yield(item); err != nil {
			return err
		}
	}
	return s.err
}

func (s *items) Import(_ context.Context, all iter.Seq2[store.Item, error]) error {
	for item, err := range all {
		if err != nil {
			return err
		}
		s.list = append(s.list, item)
	}
	return nil
}

func sample(t testing.TB, failure error) string {
	var file strings.Builder
	source := &items{err: failure, list: []store.Item{
		{Tenant: "acme", Record: &store.Stored{Put: store.Put{Key: "op", Value: bytes.Repeat([]byte("held"), 2000)}, Version: "1"}},
		{Tenant: "acme", Bucket: &store.Bucket{Counter: "budget", Until: store.Forever, Amount: 500}},
		{Tenant: "acme", Entry: &store.Entry{Seq: 1, Line: []byte("{}")}},
	}}
	if _, err := backup.Write(t.Context(), &file, source, "live"); !errors.Is(err, failure) {
		t.Fatal(err)
	}
	return file.String()
}

func TestRestoreNamesWhatIsWrong(t *testing.T) {
	good := sample(t, nil)
	lines := strings.SplitAfter(good, "\n")
	for name, c := range map[string]struct{ file, want string }{
		"as written":          {good, ""},
		"CRLF":                {strings.ReplaceAll(good, "\n", "\r\n"), ""},
		"a byte order mark":   {"\ufeff" + good, ""},
		"a blank last line":   {good + "\n", ""},
		"no last newline":     {strings.TrimSpace(good), ""},
		"empty":               {"", "not a backup"},
		"an audit export":     {`{"seq":1}`, "not a backup"},
		"a newer format":      {strings.Replace(good, `backup":1`, `backup":2`, 1), "format 2"},
		"another environment": {strings.Replace(good, "live", "test", 1), `environment "test", not "live"`},
		"cut between lines":   {strings.Join(lines[:3], ""), "cut short after line 3"},
		"cut within a line":   {good[:200], "line 2 of the backup is damaged"},
		"a failed export":     {sample(t, errors.New("lost")), "line 2"},
		"a changed amount":    {strings.Replace(good, `"amount":500`, `"amount":5`, 1), "checksum"},
		"a missing line":      {strings.Replace(good, lines[2], "", 1), "checksum"},
		"an unknown line":     {lines[0] + "{}\n", "line 2 of the backup is damaged"},
		"two backups":         {good + good, "has more data after its checksum on line 5"},
	} {
		summary, err := backup.Restore(t.Context(), strings.NewReader(c.file), &items{}, "live")
		switch {
		case c.want == "" && (err != nil || summary.Records != 1 || summary.Entries != 1 || summary.Created.IsZero()):
			t.Errorf("%s: got %+v, %v", name, summary, err)
		case c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)):
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func FuzzOnlyAWholeBackupIsRestored(f *testing.F) {
	f.Add(sample(f, nil))
	f.Fuzz(func(t *testing.T, file string) {
		var into items
		if _, err := backup.Restore(t.Context(), strings.NewReader(file), &into, "live"); err == nil && len(into.list) != 3 {
			t.Errorf("restored %d of 3 items", len(into.list))
		}
	})
}
