"""Which worker slots are alive."""

import socket
from collections import Counter

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.db import Database, database_time
from app.system.tables import DeviceKind, SlotRow, kind_of
from kitecast.errors import UnavailableError


def live_slots(session: Session) -> list[SlotRow]:
    query = select(SlotRow).where(SlotRow.alive_until > database_time(session))
    return list(session.scalars(query.order_by(SlotRow.host, SlotRow.pid)))


def count_slots(session: Session) -> Counter[DeviceKind]:
    return Counter(kind_of(slot.device) for slot in live_slots(session))


def require_local_slot(database: Database) -> None:
    host = socket.gethostname()
    with database.read() as session:
        if all(slot.host != host for slot in live_slots(session)):
            raise UnavailableError("no_worker", f"No worker slot is alive on {host}.")
