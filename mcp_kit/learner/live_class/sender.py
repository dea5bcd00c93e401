"""The detached process that delivers an outbox, and exits when the outbox is empty."""

import random
import sys
import time
from pathlib import Path

from filelock import Timeout

from mcp_kit.errors import ServerError
from mcp_kit.learner.live_class.http_client import RequestRejectedError, send_request
from mcp_kit.learner.live_class.messages import MAX_BATCH_EVENTS, EventBatch
from mcp_kit.learner.live_class.outbox import Outbox

MIN_RETRY_SECONDS = 1.0
MAX_RETRY_SECONDS = 30.0
MAX_LIFETIME_SECONDS = 8 * 60 * 60


def get_retry_delay(outage_seconds: float) -> float:
    """Compute the time until the next attempt, with jitter so that a class does not synchronize.

    Args:
        outage_seconds: The time since the first of the consecutive failures.

    Returns:
        The delay in seconds, which is about a tenth of `outage_seconds`.
    """
    delay_seconds = min(max(outage_seconds / 10, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS)
    return delay_seconds * random.uniform(0.5, 1)


def send_batch(outbox: Outbox) -> bool:
    """Send the oldest events, and remove them once the server has stored them.

    Args:
        outbox: The outbox.

    Returns:
        Whether there was anything to send.

    Raises:
        ServerError: If the server is unavailable. The events stay in `outbox`.
    """
    membership = outbox.read_membership()
    if membership is None or not membership.has_deliverable_events:
        return False
    batch = EventBatch(sent_at=time.time(), events=membership.events[:MAX_BATCH_EVENTS])
    rejection = ""
    stored_ids = set()
    try:
        send_request(membership.url, "events", batch, membership.token)
        stored_ids = {event.id for event in batch.events}
    except RequestRejectedError as error:
        rejection = str(error)
    with outbox.update_membership() as current_membership:
        # The learner may have left, or joined again, during the request.
        if current_membership and (current_membership.url, current_membership.token) == (
            membership.url,
            membership.token,
        ):
            current_membership.events = [
                event for event in current_membership.events if event.id not in stored_ids
            ]
            current_membership.rejection = rejection
    return True


def deliver_events(outbox: Outbox) -> None:
    """Send events until none is left, unless another process is doing so.

    Args:
        outbox: The outbox.
    """
    last_success_time = time.monotonic()
    # The outbox is read again after each release of the lock, because a writer starts no sender
    # while the lock is held.
    while _has_deliverable_events(outbox):
        try:
            outbox.sender_lock.acquire()
        except Timeout:
            return
        try:
            while True:
                try:
                    if not send_batch(outbox):
                        break
                    last_success_time = time.monotonic()
                except ServerError:
                    outage_seconds = time.monotonic() - last_success_time
                    if outage_seconds > MAX_LIFETIME_SECONDS:
                        return
                    time.sleep(get_retry_delay(outage_seconds))
        finally:
            outbox.sender_lock.release()


def _has_deliverable_events(outbox: Outbox) -> bool:
    membership = outbox.read_membership()
    return membership is not None and membership.has_deliverable_events


if __name__ == "__main__":
    deliver_events(Outbox(Path(sys.argv[1])))
