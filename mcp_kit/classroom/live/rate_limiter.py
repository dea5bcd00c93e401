"""A token bucket for each client."""

import time
from collections.abc import Hashable

MAX_BUCKET_COUNT = 20_000


class RateLimiter:
    """Allows a burst of operations, and then a steady rate.

    Args:
        burst_count: The capacity of each bucket.
        rate_per_second: The rate at which a bucket refills.
    """

    def __init__(self, burst_count: int, rate_per_second: float) -> None:
        self._burst_count = burst_count
        self._rate_per_second = rate_per_second
        self._buckets: dict[Hashable, tuple[float, float]] = {}

    def is_allowed(self, key: Hashable) -> bool:
        """Test a client's rate limit.

        Args:
            key: The client's identifier.

        Returns:
            Whether the client may perform another operation.
        """
        return self._get_token_count(key) >= 1

    def record_operation(self, key: Hashable) -> None:
        """Remove one token from a client's bucket.

        Args:
            key: The client's identifier.
        """
        token_count = self._get_token_count(key)
        self._buckets.pop(key, None)  # Keeps the least recently used bucket first.
        self._buckets[key] = (token_count - 1, time.monotonic())
        if len(self._buckets) > MAX_BUCKET_COUNT:
            del self._buckets[next(iter(self._buckets))]

    def _get_token_count(self, key: Hashable) -> float:
        now = time.monotonic()
        token_count, updated_at = self._buckets.get(key, (self._burst_count, now))
        return min(self._burst_count, token_count + (now - updated_at) * self._rate_per_second)
