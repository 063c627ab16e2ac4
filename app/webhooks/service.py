import secrets
from uuid import uuid4

import orjson
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from app.db import utc_now
from app.settings import Settings
from app.webhooks.schemas import WebhookRequest
from app.webhooks.tables import Delivery, EventType, Webhook
from app.webhooks.targets import allowed_url
from kitecast.errors import ConflictError, NotFoundError
from kitecast.types import Json

KEY_BYTES = 32
MOST_WEBHOOKS = 100
ENDINGS: dict[str, EventType] = {"succeeded": "job.succeeded", "failed": "job.failed", "cancelled": "job.cancelled"}
"""The event for each status with which a job can end."""


def emit(session: Session, type: EventType, data: Json) -> None:
    """Queue an event for every webhook that subscribes to it. It is sent only if this transaction commits."""
    now, options = utc_now(), orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z
    body = orjson.dumps({"type": type, "timestamp": now, "data": data}, option=options)
    # The lock keeps a receiver from being deleted before its message is stored.
    receivers = session.execute(select(Webhook.id, Webhook.events).with_for_update(read=True, key_share=True))
    session.add_all(
        Delivery(id=f"msg_{uuid4().hex}", webhook_id=webhook_id, type=type, created_at=now, body=body)
        for webhook_id, events in receivers.all()
        if type in events
    )


def create(session: Session, request: WebhookRequest, settings: Settings) -> Webhook:
    url = allowed_url(request.url, settings)
    if session.execute(select(func.count(Webhook.id))).scalar_one() >= MOST_WEBHOOKS:
        raise ConflictError("too_many_webhooks", f"There are {MOST_WEBHOOKS} webhooks already. Delete one.")
    webhook = Webhook(url=str(url), events=list(dict.fromkeys(request.events)), key=secrets.token_bytes(KEY_BYTES))
    session.add(webhook)
    session.flush()
    return webhook


def find(session: Session, webhook_id: int) -> Webhook:
    if webhook := session.get(Webhook, webhook_id):
        return webhook
    raise NotFoundError("webhook_not_found", f"There is no webhook {webhook_id}. See /webhooks.")


def oldest_first() -> Select[Webhook]:
    return select(Webhook).order_by(Webhook.id)


def deliveries_of(webhook: Webhook) -> Select[Delivery]:
    return select(Delivery).where(Delivery.webhook_id == webhook.id).order_by(Delivery.created_at.desc(), Delivery.id)
