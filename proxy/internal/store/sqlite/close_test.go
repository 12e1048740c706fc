package sqlite_test

import (
	"os"
	"testing"

	"countersign/proxy/internal/store"
)

// SQLite merges the write-ahead log into the database file, and removes the log, only when its last
// connection has really closed.
func TestCloseLetsGoOfTheFiles(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	if err := s.Commit(t.Context(), &store.Commit{ID: "1", Puts: []store.Put{{Key: "a", Value: []byte("1")}}}); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Get(t.Context(), store.Platform, "a"); err != nil {
		t.Fatal(err)
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) != 1 {
		t.Errorf("the folder contains %v, %v", files, err)
	}
}
