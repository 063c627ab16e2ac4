"""Delivery of webhook messages from the outbox.

A message may arrive more than once, because a process can die between sending it and recording that it was sent.
"""

import asyncio
import hmac
import logging
import ssl
import time
from base64 import b64encode
from datetime import timedelta
from typing import NamedTuple

import httpx
from sqlalchemy import delete, select, update
from sqlalchemy.orm import selectinload, undefer
from starlette.datastructures import State

from app.db import Database, database_time, utc_now
from app.settings import Settings
from app.webhooks.tables import Delivery
from app.webhooks.targets import allowed_url
from kitecast.errors import InputError

RETRY_PAUSES_S = (5, 30, 120, 600, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 24 * 3600)
TIMEOUT_S, LEASE_S = 10, 60
BATCH = 100
KEPT = timedelta(days=30)

log = logging.getLogger(__name__)


class Attempt(NamedTuple):
    delivered: bool
    outcome: str


def send_due(state: State) -> None:
    while batch := _claim(state.database):
        state.model_changes.note()
        asyncio.run(_send_all(batch, state.database, state.settings))


def forget_old(state: State) -> None:
    with state.database.write() as session:
        session.execute(delete(Delivery).where(Delivery.status != "pending", Delivery.created_at < utc_now() - KEPT))


def _claim(database: Database) -> list[Delivery]:
    with database.read() as session:
        now = database_time(session)
        due = select(Delivery).where(Delivery.status == "pending", Delivery.due <= now).order_by(Delivery.created_at)
        if not session.scalar(due.limit(1)):
            return []
    with database.write() as session:
        whole = due.options(undefer(Delivery.body), selectinload(Delivery.webhook))
        batch = list(session.scalars(whole.limit(BATCH).with_for_update(skip_locked=True)))
        leased_until = database_time(session) + LEASE_S
        for delivery in batch:
            delivery.due, delivery.attempts = leased_until, delivery.attempts + 1
    return batch


async def _send_all(batch: list[Delivery], database: Database, settings: Settings) -> None:
    async def send(delivery: Delivery) -> None:
        await asyncio.to_thread(_record, database, delivery, await _attempt(client, delivery, settings))

    # A proxy or a redirect could lead to a host that the operator has not allowed.
    async with httpx.AsyncClient(
        trust_env=False, follow_redirects=False, verify=ssl.create_default_context(), timeout=None
    ) as client:
        await asyncio.gather(*map(send, batch))


async def _attempt(client: httpx.AsyncClient, delivery: Delivery, settings: Settings) -> Attempt:
    try:
        url = allowed_url(delivery.webhook.url, settings)
        request = client.stream("POST", url, content=delivery.body, headers=_signed_headers(delivery))
        async with asyncio.timeout(TIMEOUT_S), request as reply:
            return Attempt(reply.is_success, f"HTTP {reply.status_code}")
    except InputError as error:
        return Attempt(False, error.detail)
    # Only the error's name is kept, since its message may quote the address or the receiver.
    except Exception as error:
        return Attempt(False, type(error).__name__)


def _signed_headers(delivery: Delivery) -> dict[str, str]:
    now = int(time.time())
    signature = hmac.digest(delivery.webhook.key, f"{delivery.id}.{now}.".encode() + delivery.body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }


def _record(database: Database, delivery: Delivery, attempt: Attempt) -> None:
    pauses_left = RETRY_PAUSES_S[delivery.attempts - 1 :]
    status = "delivered" if attempt.delivered else "pending" if pauses_left else "failed"
    with database.write() as session:
        due = database_time(session) + min(pauses_left, default=0)
        still_ours = (Delivery.id == delivery.id) & (Delivery.attempts == delivery.attempts)
        session.execute(update(Delivery).where(still_ours).values(status=status, outcome=attempt.outcome, due=due))
    if not attempt.delivered:
        log.warning("Attempt %d to tell webhook %d failed: %s", delivery.attempts, delivery.webhook_id, attempt.outcome)
