"""A worker that needs no process of its own."""

from worker import leases, refreshes
from worker.executor import TaskExecutor


def work_off(app):
    database = app.state.database
    executor = TaskExecutor(database, "cpu", app.state.settings)
    for lease in iter(lambda: leases.claim(database, "slot", 600), None):
        executor.execute(lease)
    for lease in iter(lambda: refreshes.claim(database, "slot", 600), None):
        refreshes.execute(database, lease, app.state.settings)
