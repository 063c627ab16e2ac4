"""Alembic's entry point. `app.migrate` hands it a connection; the `alembic` command follows the settings."""

from typing import Literal

from alembic import context
from sqlalchemy import Connection

from app.db import Base, Database, UtcDateTime
from app.migrate import schema_transaction
from app.settings import Settings


def render(_kind: str, item: object, _context: object) -> str | Literal[False]:
    """A migration must not import the application, which will change after it."""
    return "sa.DateTime(timezone=True)" if isinstance(item, UtcDateTime) else False


def run(connection: Connection) -> None:
    context.configure(connection, target_metadata=Base.metadata, render_as_batch=True, render_item=render)
    context.run_migrations()


if "connection" in context.config.attributes:
    run(context.config.attributes["connection"])
else:
    import app.api  # noqa: F401  (declares every table, for --autogenerate to compare)

    with schema_transaction(Database(Settings())) as connection:
        run(connection)
