"""One slot, as `app.supervisor` starts it: `python -m worker SLOT`."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

NICENESS = 10
LEAVING_PATIENCE_S = 3


def main() -> None:
    # These come before the slow imports: threads inherit the priority, and the parent may die at any time.
    os.nice(NICENESS)
    with suppress(OSError):  # Short of memory, Linux should kill a slot, and not the API or the database.
        Path("/proc/self/oom_score_adj").write_text("1000")
    farewells: list[Callable[[], None]] = []
    threading.Thread(target=_leave_with_parent, args=(farewells,), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=_leave, args=(farewells,)).start())

    import torch

    from app.logs import configure_logging
    from app.settings import Settings
    from kitecast.jobs.execution import runner
    from worker.slot import Slot

    settings = Settings()
    configure_logging(settings)
    runner.warm_up()
    gc.freeze()  # So that the collection after each job need not look through all of torch.
    number = int(sys.argv[1])
    slot = Slot(settings, f"cuda:{number}" if number < torch.cuda.device_count() else "cpu")
    farewells.append(slot.resign)
    slot.serve()


def _leave_with_parent(farewells: list[Callable[[], None]]) -> None:
    os.read(sys.stdin.fileno(), 1)
    _leave(farewells)


def _leave(farewells: list[Callable[[], None]]) -> None:
    """Exit in the middle of a task, if need be. Another slot can do it again."""
    signal.alarm(LEAVING_PATIENCE_S)
    try:
        for farewell in farewells:
            farewell()
    finally:
        os._exit(0)


main()
