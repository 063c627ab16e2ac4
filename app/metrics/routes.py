from fastapi import APIRouter, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest

from app.metrics.requests import RequestMetricsMiddleware
from app.metrics.state import StateCollector

router = APIRouter(tags=["system"])


def instrument(app: FastAPI) -> None:
    registry = app.state.metrics = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(StateCollector(app.state.database))
    # `add_middleware` would put this inside the handler of unexpected errors, whose replies would then lack an id.
    build = app.build_middleware_stack
    app.build_middleware_stack = lambda: RequestMetricsMiddleware(build(), registry)  # type: ignore[method-assign]


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(request: Request) -> Response:
    """Return the metrics in Prometheus's text format."""
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)
