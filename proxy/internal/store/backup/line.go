package backup

import (
	"strconv"
	"time"

	"countersign/proxy/internal/store"
)

// line is one line of the file after the header: a store.Item, or the final checksum. The JSON
// names are fixed here, so that renaming a field in package store does not change the format.
type line struct {
	Tenant name    `json:"tenant,omitempty"`
	Record *record `json:"record,omitempty"`
	Bucket *bucket `json:"bucket,omitempty"`
	Head   *head   `json:"log,omitempty"`
	Entry  *entry  `json:"entry,omitempty"`
	SHA256 string  `json:"sha256,omitempty"`
}

type record struct {
	Key     name   `json:"key"`
	Version name   `json:"version"`
	Lists   []name `json:"lists,omitempty"`
	Queue   name   `json:"queue,omitempty"`
	Due     int64  `json:"due_ms,omitempty"`
	Expires int64  `json:"expires,omitempty"`
	Value   []byte `json:"value"`
}

type bucket struct {
	Counter name  `json:"counter"`
	Until   int64 `json:"until"`
	Amount  int64 `json:"amount"`
}

type head struct {
	Trimmed  int64 `json:"trimmed"`
	Last     int64 `json:"last"`
	Appended int64 `json:"appended_ms"`
}

type entry struct {
	Seq  int64  `json:"seq"`
	Line []byte `json:"line"`
}

// name is a string that is written with Go's escapes, because JSON would replace bytes that are not
// valid UTF-8.
type name string

func (n name) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(n))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (n *name) UnmarshalText(text []byte) error {
	unquoted, err := strconv.Unquote(`"` + string(text) + `"`)
	*n = name(unquoted)
	return err
}

func convert[To, From ~string](from []From) (to []To) {
	for _, text := range from {
		to = append(to, To(text))
	}
	return to
}

func toLine(item store.Item) line {
	l := line{Tenant: name(item.Tenant)}
	switch r := item.Record; {
	case r != nil:
		l.Record = &record{Key: name(r.Key), Version: name(r.Version), Lists: convert[name](r.Lists), Queue: name(r.Queue), Value: r.Value}
		if r.Queue != "" {
			l.Record.Due = r.Due.UnixMilli()
		}
		if !r.Expires.IsZero() {
			l.Record.Expires = r.Expires.Unix()
		}
	case item.Bucket != nil:
		l.Bucket = &bucket{name(item.Bucket.Counter), item.Bucket.Until.Unix(), item.Bucket.Amount}
	case item.Head != nil:
		l.Head = &head{item.Head.Trimmed, item.Head.Last, item.Head.Appended.UnixMilli()}
	default:
		l.Entry = &entry{item.Entry.Seq, item.Entry.Line}
	}
	return l
}

func (l *line) item() (item store.Item, ok bool) {
	item.Tenant = string(l.Tenant)
	switch r := l.Record; {
	case r != nil:
		put := store.Put{Key: string(r.Key), Value: r.Value, Lists: convert[string](r.Lists), Queue: string(r.Queue), Due: time.UnixMilli(r.Due)}
		if r.Expires != 0 {
			put.Expires = time.Unix(r.Expires, 0)
		}
		item.Record = &store.Stored{Put: put, Version: string(r.Version)}
	case l.Bucket != nil:
		item.Bucket = &store.Bucket{Counter: string(l.Bucket.Counter), Until: time.Unix(l.Bucket.Until, 0), Amount: l.Bucket.Amount}
	case l.Head != nil:
		item.Head = &store.Head{Trimmed: l.Head.Trimmed, Last: l.Head.Last, Appended: time.UnixMilli(l.Head.Appended)}
	case l.Entry != nil:
		item.Entry = &store.Entry{Seq: l.Entry.Seq, Line: l.Entry.Line}
	default:
		return item, false
	}
	return item, true
}
