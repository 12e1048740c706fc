package identity

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"countersign/proxy/internal/value/panics"
)

const (
	refetchGap   = 10 * time.Second // the minimum time between fetches caused by unknown key ids
	retryGap     = time.Second      // the minimum time between fetches until one has succeeded
	keysLife     = 10 * time.Minute
	fetchTimeout = 5 * time.Second
	maxKeysBytes = 1 << 20
)

// discoveredKeys is a keySource that fetches an issuer's keys through OIDC discovery on first use,
// and caches them.
type discoveredKeys struct {
	issuer string
	now    func() time.Time
	latest atomic.Pointer[fetchedKeys]

	fetching sync.Mutex
}

// fetchedKeys is the outcome of the latest fetch.
type fetchedKeys struct {
	set       *keySet // from the last fetch that succeeded
	err       error
	staleAt   time.Time
	nextFetch time.Time
}

func (d *discoveredKeys) current() (*keySet, error) {
	latest, now := d.latest.Load(), d.now()
	if latest == nil {
		return nil, nil
	}
	if latest.set != nil && now.After(latest.staleAt) && !now.Before(latest.nextFetch) && d.fetching.TryLock() {
		go func() {
			defer d.fetching.Unlock()
			d.update()
		}()
	}
	return latest.set, latest.err
}

func (d *discoveredKeys) refresh() {
	d.fetching.Lock()
	defer d.fetching.Unlock()
	d.update()
}

// update fetches the keys, unless the last fetch was too recent. If the fetch fails, the cached
// keys stay in use.
func (d *discoveredKeys) update() {
	next := *cmp.Or(d.latest.Load(), &fetchedKeys{})
	if d.now().Before(next.nextFetch) {
		return
	}
	var set *keySet
	next.err = panics.Catch(func() (err error) {
		set, err = d.fetch()
		return err
	})
	switch first := next.set == nil; {
	case !first:
		next.nextFetch = d.now().Add(refetchGap)
	case next.err != nil:
		next.nextFetch = d.now().Add(retryGap)
	}
	if next.err == nil {
		next.set, next.staleAt = set, d.now().Add(keysLife)
	}
	d.latest.Store(&next)
}

func (d *discoveredKeys) fetch() (*keySet, error) {
	data, err := get(strings.TrimSuffix(d.issuer, "/") + "/.well-known/openid-configuration")
	if err != nil {
		return nil, err
	}
	var metadata struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := json.Unmarshal(data, &metadata); err != nil {
		return nil, fmt.Errorf("the metadata of %s is not valid: %w", d.issuer, err)
	}
	if metadata.Issuer != d.issuer {
		return nil, fmt.Errorf("the metadata of %s names the issuer %q", d.issuer, metadata.Issuer)
	}
	if data, err = get(metadata.Keys); err != nil {
		return nil, err
	}
	return parseKeys(data)
}

func get(url string) ([]byte, error) {
	reply, err := (&http.Client{Timeout: fetchTimeout}).Get(url)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", url, reply.StatusCode)
	}
	return io.ReadAll(io.LimitReader(reply.Body, maxKeysBytes))
}
