package sqlite

import (
	"time"

	"countersign/proxy/internal/store"
)

// buckets are a counter's amounts, by the Unix second until which they count.
type buckets map[int64]int64

type bucketRef struct {
	counter store.Ref
	until   int64
}

func (b *batch) counter(ref store.Ref) (buckets, error) {
	if cached, ok := b.counters[ref]; ok {
		return cached, nil
	}
	rows, err := collect(b.statements, func(row *[2]int64) []any { return []any{&row[0], &row[1]} },
		`SELECT until, amount FROM counters WHERE tenant = ? AND counter = ?`, ref.Tenant, ref.Key)
	read := make(buckets, len(rows))
	for _, row := range rows {
		read[row[0]] = row[1]
	}
	b.counters[ref] = read
	return read, err
}

func (c buckets) sum(now time.Time) (sum int64) {
	for until, amount := range c {
		if until > now.Unix() {
			sum += amount
		}
	}
	return sum
}

func (b *batch) add(tenant string, add store.Add) error {
	bucket := bucketRef{store.Ref{Tenant: tenant, Key: add.Counter}, add.Until.Unix()}
	counter, err := b.counter(bucket.counter)
	if add.Amount != 0 {
		counter[bucket.until] = max(counter[bucket.until]+add.Amount, 0)
		b.added[bucket] = counter[bucket.until]
	}
	return err
}

func (b *batch) flushCounters() (err error) {
	for bucket, amount := range b.added {
		if ref := bucket.counter; amount == 0 {
			err = b.exec(`DELETE FROM counters WHERE tenant = ? AND counter = ? AND until = ?`, ref.Tenant, ref.Key, bucket.until)
		} else {
			err = b.setBucket(ref, bucket.until, amount)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) setBucket(counter store.Ref, until, amount int64) error {
	return b.exec(`INSERT INTO counters VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET amount = excluded.amount`,
		counter.Tenant, counter.Key, until, amount)
}
