"""The console's page at /, and its scripts and styles under /console."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

FOLDER = Path(__file__).parent
# Plotly writes styles into the page. No script runs but those of this server.
POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# A browser keeps each file but asks whether it has changed, so an upgrade never mixes old modules with new.
HEADERS = {"Cache-Control": "no-cache", "Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff"}


class _Assets(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(HEADERS)
        return response


def add_console(app: FastAPI) -> None:
    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def console() -> Response:
        return FileResponse(FOLDER / "index.html", headers=HEADERS)

    # Plotly's wheel contains its script, so the package only has to be located and not imported.
    assets = _Assets(directory=FOLDER / "static", packages=[("plotly", "package_data")])
    app.mount("/console", GZipMiddleware(assets, compresslevel=1))
