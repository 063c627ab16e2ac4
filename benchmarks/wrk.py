"""Timing POST requests with wrk."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SCRIPT = """
local requests, turn = {}, 0
function init(args)
  for body in io.lines("bodies") do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request() turn = turn % #requests + 1; return requests[turn] end
function done(summary, latency)
  local errors = summary.errors
  print(string.format('[%f, %f, %f, %d, %d]', latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    summary.requests / summary.duration * 1e6, summary.requests,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
"""


class Timing(NamedTuple):
    p50_ms: float
    p99_ms: float
    per_second: float


class Traffic:
    """Bodies for one URL. They are sent in order, and each run goes on where the last one stopped."""

    def __init__(self, url: str, bodies: Sequence[bytes]) -> None:
        self.url, self.bodies, self.sent = url, list(bodies), 0

    def run(self, seconds: int, connections: int = 1) -> Timing:
        turn = self.sent % len(self.bodies)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "bodies").write_bytes(b"\n".join(self.bodies[turn:] + self.bodies[:turn]))
            Path(folder, "post.lua").write_text(SCRIPT)
            command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", "post.lua", self.url]
            printed = subprocess.check_output(command, cwd=folder, text=True)
        *timing, sent, failed = json.loads(re.findall(r"\[.*\]", printed)[-1])
        if failed:
            sys.exit(f"{failed} requests failed:\n{printed}")
        self.sent += sent + connections + 1
        return Timing(*timing)
