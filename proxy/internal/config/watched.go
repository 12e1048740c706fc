package config

import (
	"fmt"
	"os"
	"sync"
)

// Watched caches a file's parsed content, and reads the file again whenever it has changed or been
// replaced. This lets credentials and keys rotate without a restart.
type Watched[T any] struct {
	path  string
	parse func([]byte) (T, error)

	mu    sync.Mutex
	seen  os.FileInfo
	value T
}

// Watch returns a Watched that has not read its file yet.
func Watch[T any](path string, parse func([]byte) (T, error)) *Watched[T] {
	return &Watched[T]{path: path, parse: parse}
}

// Get returns the file's current content. If the file cannot be read or parsed, Get returns the
// last good content together with the error.
func (w *Watched[T]) Get() (T, error) {
	info, err := os.Stat(w.path)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		return w.value, err
	}
	if w.seen != nil && os.SameFile(w.seen, info) && w.seen.ModTime().Equal(info.ModTime()) && w.seen.Size() == info.Size() {
		return w.value, nil
	}
	data, err := os.ReadFile(w.path)
	if err != nil {
		return w.value, err
	}
	value, err := w.parse(data)
	if err != nil {
		return w.value, fmt.Errorf("%s: %w", w.path, err)
	}
	w.seen, w.value = info, value
	return value, nil
}
