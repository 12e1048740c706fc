// Package redistest starts real Redis servers on loopback for tests. Each has the durability
// settings that production needs, and is stopped when its test ends.
package redistest

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"countersign/proxy/internal/store/redis"
)

// Server is one redis-server process.
type Server struct {
	Addr string

	t       testing.TB
	dir     string
	args    []string
	process *exec.Cmd
	exited  chan struct{}
}

// Start starts a server. Each setting is a line of redis.conf, in which PORT
// stands for the server's port. Without redis-server the test is skipped, or
// fails if CI is true.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	durable := []string{"appendonly yes", "appendfsync always", `save ""`, "repl-diskless-sync-delay 0"}
	return launch(t, append(durable, settings...))
}

func launch(t testing.TB, settings []string, args ...string) *Server {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped by -short: this test starts Redis")
	}
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("redis-server is not installed")
	}
	s := &Server{t: t, dir: t.TempDir(), args: append([]string{"./redis.conf"}, args...)}
	t.Cleanup(s.Kill)
	var err error
	for range 5 { // another process may take the port first
		port := strconv.Itoa(freePort())
		s.Addr = "127.0.0.1:" + port
		conf := strings.ReplaceAll("bind 127.0.0.1\nport PORT\n"+strings.Join(settings, "\n")+"\n", "PORT", port)
		if err = os.WriteFile(filepath.Join(s.dir, "redis.conf"), []byte(conf), 0o600); err == nil {
			if err = s.start(); err == nil {
				return s
			}
		}
	}
	t.Fatal(err)
	return nil
}

// freePort returns an unused port below the ephemeral range, so that no client takes it while its
// server is killed and restarted. A Cluster node also uses the port 10000 higher, for its bus.
func freePort() int {
	for {
		port := 10_000 + rand.IntN(10_000)
		if l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
			l.Close()
			return port
		}
	}
}

func (s *Server) start() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	process, exited := exec.Command("redis-server", s.args...), make(chan struct{})
	process.Dir, process.Stdout, process.Stderr = s.dir, log, log
	EndWithParent(process)
	if err := process.Start(); err != nil {
		return err
	}
	s.process, s.exited = process, exited
	go func() { _ = process.Wait(); close(exited) }()
	for deadline := time.After(time.Minute); ; {
		output, _ := os.ReadFile(log.Name())
		if bytes.Contains(output, []byte("Ready to accept connections")) || bytes.Contains(output, []byte("+monitor")) {
			return nil
		}
		select {
		case <-exited:
			output, _ = os.ReadFile(log.Name())
			return fmt.Errorf("redis-server ended:\n%s", output)
		case <-deadline:
			s.Kill()
			return fmt.Errorf("redis-server is not ready:\n%s", output)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Kill ends the server without a chance to save.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have ended already
		<-s.exited
	}
}

// Restart kills the server, if it runs, and starts it with the same port and files.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if err := s.start(); err != nil {
		s.t.Fatal(err)
	}
}

// Do sends one command, and fails the test on an error.
func (s *Server) Do(args ...any) any {
	s.t.Helper()
	client := goredis.NewClient(&goredis.Options{Addr: s.Addr, Protocol: 2, ReadTimeout: time.Minute})
	defer client.Close()
	reply, err := client.Do(s.t.Context(), args...).Result()
	if err != nil {
		s.t.Fatalf("%s: %v: %v", s.Addr, args, err)
	}
	return reply
}

// Await repeats a command until its reply, as text, contains want.
func (s *Server) Await(want string, args ...any) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(25 * time.Millisecond) {
		reply := fmt.Sprint(s.Do(args...))
		if strings.Contains(reply, want) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%s: %v never returned %q:\n%s", s.Addr, args, want, reply)
		}
	}
}

// URL returns the value of `state` in a config file that points at the server.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Options returns options for an empty store on the servers. Each call picks a new key prefix.
func Options(servers ...*Server) redis.Options {
	o := redis.Options{Prefix: fmt.Sprintf("test%x", rand.Uint64()), Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler)}
	for _, s := range servers {
		o.Addresses = append(o.Addresses, s.Addr)
	}
	return o
}

// Open opens a store, and closes it when the test ends.
func Open(t testing.TB, o redis.Options) *redis.Store {
	t.Helper()
	s, err := redis.Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}
