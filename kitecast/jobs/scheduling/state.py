"""What the steps of a job's schedule share: task numbers, seeds, the clock, and how many tasks run at once."""

from collections.abc import Generator
from typing import Any, TypeVar

from kitecast.jobs.tasks import Outcome, Round, Task, TaskArgs

T = TypeVar("T")
Rounds = Generator[list[Task], Round, T]
"""A generator that yields each round's tasks, is sent the finished round, and finally returns a T."""


class SchedulerState:
    def __init__(self) -> None:
        self.now_s = 0.0
        """The job's clock at the end of the last round."""
        self.slots = 1.0
        """The most tasks that any round has run at once."""
        self.next_number = 0

    def task(self, args: TaskArgs, **fields: Any) -> Task:
        self.next_number += 1
        return Task(number=self.next_number - 1, stage=args.stage, args=args, **fields)

    def run(self, tasks: list[Task]) -> Rounds[list[Outcome]]:
        """Yield the tasks as one round, and return their outcomes."""
        finished = yield tasks
        busy_s = sum(outcome.seconds for outcome in finished.outcomes)
        self.slots = max(self.slots, busy_s / max(finished.ended_s - self.now_s, 0.1))
        self.now_s = finished.ended_s
        return finished.outcomes
