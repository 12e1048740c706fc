package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"sync"
)

// connection is a pool of readers, or the writer's one connection.
type connection interface {
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	Close() error
}

// statements is a cache of prepared statements. All the queries are quick, so none takes a context,
// which would make the driver start a goroutine for each.
type statements struct {
	on       connection
	prepared sync.Map // query → *sql.Stmt
}

func (s *statements) prepare(query string) (*sql.Stmt, error) {
	if stmt, ok := s.prepared.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.on.PrepareContext(context.Background(), query)
	if err == nil {
		s.prepared.Store(query, stmt)
	}
	return stmt, err
}

// close closes the statements and then the connection. database/sql does not track statements that
// were prepared on a Conn, and SQLite keeps its files open while any statement remains.
func (s *statements) close() (err error) {
	for _, stmt := range s.prepared.Range {
		err = errors.Join(err, stmt.(*sql.Stmt).Close())
	}
	return errors.Join(err, s.on.Close())
}

func (s *statements) exec(query string, args ...any) error {
	stmt, err := s.prepare(query)
	if err == nil {
		_, err = stmt.Exec(args...)
	}
	return err
}

// scan reads at most one row. If there is no row, it leaves its targets unchanged and returns nil.
func (s *statements) scan(query string, args []any, into ...any) error {
	stmt, err := s.prepare(query)
	if err != nil {
		return err
	}
	if err := stmt.QueryRow(args...).Scan(into...); !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	return nil
}

// collect reads all rows, each into the fields that columns names.
func collect[T any](s *statements, columns func(*T) []any, query string, args ...any) ([]T, error) {
	stmt, err := s.prepare(query)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.Query(args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := rows.Scan(columns(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
