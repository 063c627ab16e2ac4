import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

import orjson
from starlette.concurrency import run_in_threadpool

from app.db import Database
from app.live import archive
from app.predict.cache import Loaded, ModelCache, read_model, read_version
from app.predict.schemas import PredictRequest
from app.predict.tails import LatestVersions, Stretch, TimeRange, read_stretch, read_until
from kitecast.errors import InputError, NoForecastError
from kitecast.inference import Predictor
from kitecast.inference.request import END
from kitecast.live.issuing import issue
from kitecast.live.timing import end_time, issue_time, needed_span
from kitecast.series.body import read_body
from kitecast.types import Json

# Handing work to a thread costs a good part of a usual forecast, so only what would hold up other requests goes there.
SMALL_BODY_BYTES, QUICK_S = 2**18, 0.005

Result = TypeVar("Result")


class PredictService:
    def __init__(self, cache: ModelCache, database: Database, forecasts: archive.Archive) -> None:
        self.cache, self._database, self._archive = cache, database, forecasts
        self._latest = LatestVersions(database)
        # Parsed JSON takes several times its size, and the interpreter parses one body at a time anyway.
        self._large_turn = asyncio.Lock()

    def close(self) -> None:
        self._latest.close()

    async def predict(
        self, body: bytes, parse: Callable[[bytes], PredictRequest], render: Callable[[Json], bytes]
    ) -> bytes:
        """From the request's body to the reply's."""
        try:
            if len(body) > SMALL_BODY_BYTES:
                async with self._large_turn:
                    return await self._answer(await run_in_threadpool(parse, body), render, is_large=True)
            return await self._answer(parse(body), render, is_large=False)
        except RecursionError:  # JSON may nest deeper than an error's message can quote.
            raise InputError("invalid_request", "The body is nested too deeply. Send flat lists of values.") from None

    async def _answer(self, request: PredictRequest, render: Callable[[Json], bytes], *, is_large: bool) -> bytes:
        model = await self.cache.get(request.model)
        # A request for a few series says little about how long one for all of them takes.
        is_large |= len(model.contract.series) > 1
        if request.history is None:
            return await self._answer_from_store(model, request, render, is_large=is_large)
        predictor = loaded_predictor(model)
        return await _run(model, lambda: render(_heading(model) | predictor.answer(request)), is_large=is_large)

    async def _answer_from_store(
        self, model: Loaded, request: PredictRequest, render: Callable[[Json], bytes], *, is_large: bool
    ) -> bytes:
        if request.issued_at == END:
            moment = await run_in_threadpool(self._end_time, model, request)
        else:
            moment = issue_time(model.contract, request)
        span, latest = needed_span(model.contract, request, moment), await self._latest.of(model.version.dataset)
        stretch = model.current(latest, span) or await self._read_stretch(model, latest, span)
        issued = await _run(
            model, lambda: issue(model.contract, model.predictor, stretch.tail, request, moment), is_large=is_large
        )
        reply = _heading(model, stretch) | issued.reply
        body = await run_in_threadpool(render, reply) if is_large else render(reply)
        if archive.belongs(request, issued):
            # Once the reply is on its way, and before any other request is read.
            asyncio.get_running_loop().call_soon(self._archive.add, _provenance(model, stretch), issued)
        return body

    def _end_time(self, model: Loaded, request: PredictRequest) -> int:
        with self._database.read() as session:
            until = read_until(session, model.version.dataset, model.contract, request.series)
        return end_time(model.contract, request, until)

    async def _read_stretch(self, model: Loaded, latest: int | None, span: TimeRange) -> Stretch:
        def read() -> Stretch:
            with self._database.read() as session:
                version = model.version
                return read_stretch(session, version.id, version.dataset, model.contract, span, model.stretch)

        async with model.reading:
            stretch = model.stretch = model.current(latest, span) or await run_in_threadpool(read)
        return stretch


def issue_forecast(database: Database, request: PredictRequest) -> Json:
    """The reply to a request without `history`, as plain JSON, archived before it returns. For work off the loop."""
    model = read_model(database, version := read_version(database, request.model))
    moment = issue_time(model.contract, request)
    with database.read() as session:
        span = needed_span(model.contract, request, moment)
        stretch = read_stretch(session, version.id, version.dataset, model.contract, span)
    issued = issue(model.contract, model.predictor, stretch.tail, request, moment)
    if archive.belongs(request, issued):
        with database.write() as session:
            archive.store(session, [archive.row_of(_provenance(model, stretch), issued)])
    reply: Json = orjson.loads(to_json(_heading(model, stretch) | issued.reply))
    return reply


def loaded_predictor(model: Loaded) -> Predictor:
    if model.predictor is None:
        raise NoForecastError("model_failed", "The model's file cannot be loaded. Roll back, or train it again.")
    return model.predictor


def from_json(body: bytes) -> PredictRequest:
    return PredictRequest.read(read_body(body))


def to_json(reply: Json) -> bytes:
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def _heading(model: Loaded, stretch: Stretch | None = None) -> Json:
    heading = {"model": model.version.name, "version": model.version.number}
    return heading | {"dataset_version": stretch.number} if stretch else heading


def _provenance(model: Loaded, stretch: Stretch) -> archive.Provenance:
    return archive.Provenance(model.version.id, model.version.promotion_id, stretch.dataset_version_id)


async def _run(model: Loaded, work: Callable[[], Result], *, is_large: bool) -> Result:
    def timed() -> Result:
        started = time.thread_time()
        result = work()
        model.is_quick = time.thread_time() - started < QUICK_S
        return result

    return timed() if model.is_quick and not is_large else await run_in_threadpool(timed)
