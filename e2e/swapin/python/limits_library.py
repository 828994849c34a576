"""The check that every strategy of the limits library gets."""
import time

from limits import RateLimitItemPerSecond, storage


def check(t, strategy, path="", windows=1, **options):
    limiter = strategy(storage.storage_from_string(t.url + path, **options))

    def make(seconds):
        item = RateLimitItemPerSecond(t.LIMIT, seconds)

        def take(key):
            allowed = limiter.hit(item, key)
            stats = limiter.get_window_stats(item, key)
            return allowed, stats.remaining, stats.reset_time - time.time()

        return take, lambda key: limiter.clear(item, key)

    t.contract(make, windows=windows)
