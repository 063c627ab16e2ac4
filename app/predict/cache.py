"""Loaded models, so that a forecast waits for neither the database nor onnxruntime's start."""

import asyncio
import logging
import math
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy.exc import DBAPIError

from app.db import Database
from app.models import service as models
from app.models.changes import Changes
from app.models.tables import ModelVersion
from app.predict.tails import Stretch, TimeRange
from kitecast.errors import InputError
from kitecast.inference import Predictor
from kitecast.inference.contract import Contract

FRESH_S = 1.0
"""How long a reference is trusted, and so how late a change by another process can show."""
PATIENCE_S = 0.5
"""How long a loaded model waits for a database that does not answer."""
# onnxruntime does not say what a session holds: the weights, packed copies of them, and working memory.
BYTES_PER_FILE_BYTE, BYTES_PER_SESSION = 3, 2 * 2**20
RETRY_S = 30

log = logging.getLogger(__name__)


class Version(NamedTuple):
    id: int
    name: str
    number: int
    dataset: str
    promotion_id: int | None
    """By which it is in production, if it is."""


@dataclass
class Loaded:
    version: Version
    contract: Contract
    predictor: Predictor | None
    """None if the file cannot be loaded. That is tried again at `retry_at`."""
    size: int
    retry_at: float = math.inf
    stretch: Stretch | None = None
    """Of its dataset, once a forecast has read that."""
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_quick: bool = False
    """Whether its last forecast was short enough to run on the event loop."""

    def current(self, dataset_version_id: int | None, span: TimeRange) -> Stretch | None:
        known = self.stretch
        return known if known and known.dataset_version_id == dataset_version_id and known.covers(span) else None

    @property
    def bytes(self) -> int:
        return self.size + (self.stretch.tail.values.nbytes if self.stretch else 0)


@dataclass(frozen=True)
class Lookup:
    """One question to the database, shared by the requests for a reference that is known to exist."""

    answer: asyncio.Task[Version]
    started: float
    changes: int
    previous: Version | None

    @property
    def version(self) -> Version | None:
        """The latest that is known."""
        return self.answer.result() if self.answer.done() and not self.answer.exception() else self.previous


class ModelCache:
    """For use on the event loop only. Over `capacity` bytes, the least recently used models are dropped."""

    def __init__(self, database: Database, changes: Changes, capacity: int) -> None:
        self._database = database
        self._changes = changes
        self._capacity = capacity
        self._lookups: dict[str, Lookup] = {}
        self._loading: dict[Version, asyncio.Task[Loaded]] = {}
        self.loaded: OrderedDict[Version, Loaded] = OrderedDict()

    async def get(self, ref: str) -> Loaded:
        version = await self._resolve(ref)
        if version in self.loaded and time.monotonic() < self.loaded[version].retry_at:
            self.loaded.move_to_end(version)
            return self.loaded[version]
        if version not in self._loading:
            self._loading[version] = asyncio.create_task(self._load(version))
        return await asyncio.shield(self._loading[version])

    async def _resolve(self, ref: str) -> Version:
        now, lookup = time.monotonic(), self._lookups.get(ref)
        if (
            not lookup
            or not lookup.version  # A question that was put before the model's first version would find none.
            or lookup.changes != self._changes.count
            or (lookup.answer.done() and now > lookup.started + FRESH_S)
        ):
            previous = lookup.version if lookup else None
            answer = asyncio.create_task(self._look_up(ref, previous))
            lookup = self._lookups[ref] = Lookup(answer, now, self._changes.count, previous)
        if lookup.answer.done():
            return lookup.answer.result()
        if lookup.previous and lookup.previous in self.loaded:
            await asyncio.wait([lookup.answer], timeout=max(lookup.started + PATIENCE_S - now, 0))
            if not lookup.answer.done():
                return lookup.previous
        return await asyncio.shield(lookup.answer)

    async def _look_up(self, ref: str, previous: Version | None) -> Version:
        try:
            return await asyncio.to_thread(read_version, self._database, ref)
        except Exception as error:
            if previous and isinstance(error, DBAPIError):
                return previous
            self._lookups.pop(ref, None)
            raise

    async def _load(self, version: Version) -> Loaded:
        try:
            loaded = self.loaded[version] = await asyncio.to_thread(read_model, self._database, version)
        finally:
            del self._loading[version]
        size = sum(model.bytes for model in self.loaded.values())
        while size > self._capacity and len(self.loaded) > 1:
            size -= self.loaded.popitem(last=False)[1].bytes
        return loaded


def read_version(database: Database, ref: str) -> Version:
    with database.read() as session:
        row = models.resolve(session, ref)
        return Version(row.id, row.name, row.number, row.dataset, models.serving_since(session, row))


def read_model(database: Database, version: Version) -> Loaded:
    with database.read() as session:
        onnx = models.onnx_bytes(session, version.id)
        try:
            predictor = Predictor(onnx)
        except InputError as error:
            log.error("%s@%d cannot be loaded: %s", version.name, version.number, error)
            contract = Contract.model_validate(session.get_one(ModelVersion, version.id).contract)
            return Loaded(version, contract, None, BYTES_PER_SESSION, retry_at=time.monotonic() + RETRY_S)
    return Loaded(version, predictor.contract, predictor, BYTES_PER_FILE_BYTE * len(onnx) + BYTES_PER_SESSION)
