package valkeyconn

import (
	"context"
	"slices"
)

// ReadHash returns those of a hash's fields that exist, by HMGET. If it is given no
// fields it returns all, by HGETALL.
func (l *link) ReadHash(ctx context.Context, key string, fields []string) (map[string]string, error) {
	client, err := l.Client(ctx)
	if err != nil {
		return nil, err
	}
	if len(fields) == 0 {
		return client.Do(ctx, client.B().Hgetall().Key(key).Build()).AsStrMap()
	}
	const batch = 1000 // fields in one command, so that none holds up the server
	found := map[string]string{}
	for some := range slices.Chunk(fields, batch) {
		values, err := client.Do(ctx, client.B().Hmget().Key(key).Field(some...).Build()).AsStrSlice()
		if err != nil {
			return nil, err
		}
		for i, value := range values {
			if value != "" {
				found[some[i]] = value
			}
		}
	}
	return found, nil
}
