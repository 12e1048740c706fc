// Package notify tells the places in the operator's file of holds, unknown
// outcomes and final states.
//
// It is an outbox. The commit in which an operation enters such a state also
// stores one notice for each target, so there is a notice exactly when there was
// a change, whichever process made it. A Courier delivers notices later and
// writes to nothing else, so no failure here can touch an operation.
//
// Each target has its own queue: one that is down delays no other, and a replica
// that does not know a target yet leaves its notices alone.
package notify

import (
	"slices"
	"time"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
)

const (
	format = 1 // of a stored notice

	// noticeLife ends the notices of a target that has been removed from the file.
	noticeLife = 7 * 24 * time.Hour
)

// notice is an event on its way to one target.
type notice struct {
	Format   int       `json:"v"`
	Event    event     `json:"event"`
	Attempts int       `json:"attempts,omitempty"`
	Due      time.Time `json:"due"`
}

// queueOf names a target by a hash of how the file gives it, so the store never
// holds a URL, and a secret can change without orphaning its notices.
func queueOf(target *config.Notify) string {
	return "notify/" + exactjson.Key(target.Format, target.At.Key("url").Value())
}

func place(queue string, due time.Time) store.Put {
	return store.Put{Queue: queue, Due: due, Expires: time.Now().Add(noticeLife)} // by the store's clock
}

// Outboxes returns one outbox for each target. A ledger that has them stores the notices.
func Outboxes(targets []config.Notify) []ledger.Outbox {
	var outboxes []ledger.Outbox
	for _, target := range targets {
		queue := queueOf(&target)
		outboxes = append(outboxes, func(tx *ledger.Tx, op *operation.Operation) {
			if !slices.Contains(target.States, string(op.State)) {
				return
			}
			n := notice{Format: format, Event: eventOf(op, tx.Now()), Due: tx.Now()}
			put := place(queue, n.Due)
			put.Key = queue + "/" + n.Event.ID
			tx.Put(put, n)
		})
	}
	return outboxes
}
