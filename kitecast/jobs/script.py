"""What the parts of a job's script share: task numbers, seeds, the clock, and how many tasks run at once."""

from collections.abc import Generator
from typing import Any, TypeVar

import numpy as np

from kitecast.jobs.orders import Orders
from kitecast.jobs.tasks import Outcome, Round, Task

T = TypeVar("T")
Script = Generator[list[Task], Round, T]
"""Yields each round's tasks and is sent what came of them. It does no work itself, so replaying it is cheap."""


class Ledger:
    def __init__(self) -> None:
        self.now_s = 0.0
        self.slots = 1.0
        """The most tasks that a round has been seen to run at once."""
        self.count = 0
        """Of the tasks so far, and so the number of the next."""

    def task(self, orders: Orders, **fields: Any) -> Task:
        self.count += 1
        return Task(number=self.count - 1, stage=orders.stage, orders=orders, **fields)

    def run(self, tasks: list[Task]) -> Script[list[Outcome]]:
        done = yield tasks
        busy_s = sum(outcome.seconds for outcome in done.outcomes)
        self.slots = max(self.slots, busy_s / max(done.ended_s - self.now_s, 0.1))
        self.now_s = done.ended_s
        return done.outcomes


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
