"""Forecasts, appends, uploads and jobs for ten minutes. Memory is shown each minute."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import arguments
from tests.support.deployment import Deployment
from tests.support.traffic import Traffic

JOBS_PER_MINUTE = 2
FORECAST_PAUSE_S = 0.1


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--postgresql", action="store_true", help="with Redis, in place of the embedded server")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), embedded=not options.postgresql) as deployment,
        Traffic(deployment.http, pause_s=1) as traffic,
    ):
        processes = [deployment.api.process, *deployment.slots()]
        print("minute  API MB  slot MB")
        for minute in range(1, options.minutes + 1):
            for _ in range(JOBS_PER_MINUTE):
                until = time.monotonic() + 60 / JOBS_PER_MINUTE
                traffic.submit()
                while time.monotonic() < until:
                    traffic.predict()
                    time.sleep(FORECAST_PAUSE_S)
            print(f"{minute:6}", *(f"{each.memory_info().rss / 2**20:7.0f}" for each in processes), flush=True)
        print("acknowledged:", traffic.audit())
    errors = sum(count for (_, status), count in traffic.replies.items() if not status or status >= 400)
    print("replies:", dict(traffic.replies))
    print("errors:", errors, " lost or wrong:", len(traffic.wrong), *traffic.wrong)
    sys.exit(bool(errors or traffic.wrong))


if __name__ == "__main__":
    main()
