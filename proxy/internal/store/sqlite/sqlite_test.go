package sqlite_test

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"countersign/proxy/internal/store"
	"countersign/proxy/internal/store/sqlite"
	"countersign/proxy/internal/store/storetest"
)

func open(t *testing.T, dir string) *sqlite.Store {
	t.Helper()
	s, err := sqlite.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Portable {
		dir := t.TempDir()
		return func() store.Portable { return open(t, dir) }
	})
}

func TestStateOutlivesItsStore(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a folder?with#odd%20signs")
	first := open(t, dir)
	commit := &store.Commit{ID: "1", Tenant: "acme", Puts: []store.Put{{Key: "a", Value: []byte("kept")}}}
	if err := errors.Join(first.Commit(t.Context(), commit), first.Close()); err != nil {
		t.Fatal(err)
	}
	if first.Commit(t.Context(), commit) == nil || first.Ping(t.Context()) == nil {
		t.Error("a closed store still answers")
	}
	found, err := open(t, dir).Get(t.Context(), "acme", "a")
	if err != nil || string(found[0].Value) != "kept" {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestSeveralOpenANewFolderAtOnce(t *testing.T) {
	for range 20 {
		dir := t.TempDir()
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				s, err := sqlite.Open(dir)
				if err == nil {
					err = errors.Join(s.Ping(t.Context()), s.Close())
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	running := open(t, dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "countersign.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(`PRAGMA busy_timeout = 5000; PRAGMA user_version = 2`); err != nil {
		t.Fatal(err)
	}
	pinged := running.Ping(t.Context())
	_, opened := sqlite.Open(dir)
	for _, err := range []error{pinged, opened} {
		if err == nil || !strings.Contains(err.Error(), "format 2") {
			t.Errorf("got %v, want a refusal of format 2", err)
		}
	}
}

func TestAFileThatIsNoDatabaseIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "countersign.db")
	if err := os.WriteFile(path, []byte(strings.Repeat("text ", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := sqlite.Open(filepath.Dir(path)); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}

// The commits leave the WAL just short of the size at which the writer would checkpoint.
func TestTheWALIsCopiedBesideTheWriter(t *testing.T) {
	const megabytes = 15
	dir := t.TempDir()
	s := open(t, dir)
	for i := range megabytes {
		key := strconv.Itoa(i)
		commit := &store.Commit{ID: key, Tenant: "acme", Puts: []store.Put{{Key: key, Value: make([]byte, 1e6)}}}
		if err := s.Commit(t.Context(), commit); err != nil {
			t.Fatal(err)
		}
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		file, err := os.Stat(filepath.Join(dir, "countersign.db"))
		if err == nil && file.Size() >= megabytes*1e6 {
			return
		}
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("the WAL was not copied into the database: %v", err)
		}
	}
}
