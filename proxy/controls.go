package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/user"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/config"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/server"
	"countersign/proxy/internal/value/problem"
)

// onLiveState is onState for a state on which a gateway has run.
func onLiveState(ctx context.Context, file string, act func(*admin.Service, *admin.Actor) error) error {
	return onState(ctx, file, func(d *admin.Service, actor *admin.Actor) error {
		if history, err := d.Versions.History(ctx); err != nil {
			return err
		} else if len(history) == 0 {
			return fmt.Errorf("no gateway has run on the state that %s names, so this would change nothing that one reads", file)
		}
		return act(d, actor)
	})
}

// onState acts on a gateway's state directly, as the user who runs this process.
// It works whether or not a gateway or its issuer is up, which an emergency needs.
func onState(ctx context.Context, file string, act func(*admin.Service, *admin.Actor) error) error {
	c, err := config.Load(file)
	if err != nil {
		return err
	}
	s, err := openStore(ctx, c, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer s.Close()
	d := server.NewAdmin(c, s)
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	err = act(d, d.Local(name))
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return errors.New(p.Detail)
	}
	return err
}

// Switch names something that can be paused. An empty Tenant or Tool means all.
type Switch struct {
	What   string // "proposals" or "sending"
	Tenant string
	Tool   string
}

// Pause turns switches off on every replica, and returns all that are off.
func Pause(ctx context.Context, file string, switches ...Switch) ([]Switch, error) {
	return setPauses(ctx, file, switches, (*admin.Actor).Pause)
}

// Resume undoes Pause, and returns the switches that are still off.
func Resume(ctx context.Context, file string, switches ...Switch) ([]Switch, error) {
	return setPauses(ctx, file, switches, (*admin.Actor).Resume)
}

func setPauses(ctx context.Context, file string, switches []Switch, set func(*admin.Actor, context.Context, string, string, string) error) (off []Switch, err error) {
	err = onLiveState(ctx, file, func(_ *admin.Service, actor *admin.Actor) error {
		for _, s := range switches {
			if err := set(actor, ctx, s.What, s.Tenant, s.Tool); err != nil {
				return err
			}
		}
		pauses, err := actor.Pauses(ctx)
		for _, p := range pauses {
			off = append(off, Switch{p.What, p.Tenant, p.Tool})
		}
		return err
	})
	return off, err
}

// Revocation names one token by its id, or the tokens issued so far to one task,
// subject or agent. An empty Tenant or Issuer means all.
type Revocation struct {
	Token   string
	Task    string
	Subject string
	Issuer  string // of Subject
	Agent   string
	Tenant  string
}

// Revoke ends tokens and their descendants, and returns how many held or queued
// operations ended with them.
func Revoke(ctx context.Context, file string, r Revocation) (stopped int, err error) {
	err = onLiveState(ctx, file, func(_ *admin.Service, actor *admin.Actor) error {
		stopped, err = actor.Revoke(ctx, identity.Revocation{Token: r.Token, Task: r.Task, Subject: r.Subject, Issuer: r.Issuer, Agent: r.Agent}, r.Tenant)
		return err
	})
	return stopped, err
}
