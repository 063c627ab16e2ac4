"""Makes console.png from the generated example: `python -m docs.screenshot`. It needs chromium."""

import tempfile
from pathlib import Path

from app import examples
from tests.support.browser import chromium, plotted
from tests.support.jobs import ok, submit, succeeded
from tests.support.processes import Server

JOB = {"dataset": "town", "kind": "load", "target": "load", "horizon": 24, "future_covariates": ["temperature"]}
SEARCH = {"architectures": ["linear", "mlp"], "search": {"population": 3, "iterations": 1}}

with tempfile.TemporaryDirectory() as folder, Server("serve", cwd=folder) as server, chromium() as browser:
    ok(server.http.post("/datasets", data={"name": "town"}, files={"file": examples.generated_csv()}))
    succeeded(server.http, submit(server.http, JOB | SEARCH))
    page = browser.new_page(viewport={"width": 1120, "height": 800}, device_scale_factor=1.5)
    page.goto(f"{server.url}/#/models/town/backtest")
    plotted(page, "Actual")
    card = page.locator(".card").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": 1120, "height": card["y"] + card["height"] + 14}
    page.screenshot(path=Path(__file__).with_name("console.png"), clip=clip, full_page=True)
