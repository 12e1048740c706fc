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

// onLiveState is like onState, but fails if no gateway has ever run on the state. That usually
// means that the config file points to the wrong place.
func onLiveState(ctx context.Context, file string, act func(*admin.Service, *admin.Actor) error) error {
	return onState(ctx, file, func(service *admin.Service, actor *admin.Actor) error {
		if history, err := service.Versions.History(ctx); err != nil {
			return err
		} else if len(history) == 0 {
			return fmt.Errorf("no gateway has run on the state that %s names, so this command would have no effect on any gateway", file)
		}
		return act(service, actor)
	})
}

// onState opens a gateway's store and calls act as the operating-system user who runs this process.
// It works even when the gateway or its issuer is down, as it must in an emergency.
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
	service := server.NewAdmin(c, s)
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	err = act(service, service.Local(name))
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

// Pause pauses the given switches on every replica, and returns all the switches that are now
// paused.
func Pause(ctx context.Context, file string, switches ...Switch) ([]Switch, error) {
	return setPauses(ctx, file, switches, (*admin.Actor).Pause)
}

// Resume undoes Pause, and returns the switches that are still paused.
func Resume(ctx context.Context, file string, switches ...Switch) ([]Switch, error) {
	return setPauses(ctx, file, switches, (*admin.Actor).Resume)
}

// pauseFunc is admin.Actor's Pause or Resume method.
type pauseFunc func(actor *admin.Actor, ctx context.Context, what, tenant, tool string) error

func setPauses(ctx context.Context, file string, switches []Switch, set pauseFunc) (off []Switch, err error) {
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
	Issuer  string // the issuer of Subject
	Agent   string
	Tenant  string
}

// Revoke revokes tokens, together with the tokens that were exchanged from them. It returns how
// many held or queued operations were stopped as a result.
func Revoke(ctx context.Context, file string, r Revocation) (stopped int, err error) {
	err = onLiveState(ctx, file, func(_ *admin.Service, actor *admin.Actor) error {
		revocation := identity.Revocation{Token: r.Token, Task: r.Task, Subject: r.Subject, Issuer: r.Issuer, Agent: r.Agent}
		stopped, err = actor.Revoke(ctx, revocation, r.Tenant)
		return err
	})
	return stopped, err
}
