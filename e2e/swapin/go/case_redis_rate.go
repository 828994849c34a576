package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
)

// redis_rate: GCRA on the server's TIME, with floats stored by SET and returned by tostring.
func init() {
	cases["redis-rate"] = func(ctx context.Context, addr string) error {
		client := redis.NewClient(&redis.Options{Addr: addr})
		defer client.Close()
		l := redis_rate.NewLimiter(client)
		err := contract(addr, 12*time.Second, func(window time.Duration) (subject, error) {
			return subject{
				take: func(key string) (verdict, error) {
					r, err := l.Allow(ctx, key, redis_rate.Limit{Rate: limit, Burst: limit, Period: window})
					if err != nil {
						return verdict{}, err
					}
					return verdict{r.Allowed == 1, r.Remaining, r.RetryAfter}, nil
				},
				reset: func(key string) error { return l.Reset(ctx, key) },
			}, nil
		})
		if err != nil {
			return err
		}
		r, err := l.AllowAtMost(ctx, newKey(), redis_rate.PerMinute(limit), 8)
		if err != nil || r.Allowed != limit {
			return errors.Join(fmt.Errorf("AllowAtMost(8): %+v", r), err)
		}
		return nil
	}
}
