"""The `kitecast keys` commands."""

import sys
from typing import Annotated

import typer

from app.cli.settings import DataDir, start
from app.keys.scopes import Scope

commands = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True, rich_markup_mode=None)


@commands.command("create")
def create_key(
    name: str,
    scope: Annotated[Scope, typer.Option(help="Each scope includes those before it.")] = Scope.PREDICT,
    data_dir: DataDir = None,
) -> None:
    """Make a key and print it. It is never shown again. Once a key exists, every caller needs one."""
    from app.keys import service
    from app.migrate import migrated

    with migrated(start(data_dir=data_dir)) as database, database.write() as session:
        secret = service.create(session, name, scope)
    # In the wrong folder this makes a database of its own, and the server stays open.
    print(f"This {scope} key is for the database {database.engine.url.database}:", file=sys.stderr)
    print(secret)


@commands.command("list")
def list_keys(data_dir: DataDir = None) -> None:
    """List each key's name, scope and dates."""
    from app.keys import service
    from app.migrate import migrated

    with migrated(start(data_dir=data_dir)) as database, database.read() as session:
        for key in service.all_keys(session):
            revoked = f"  revoked {key.revoked_at:%F}" if key.revoked_at else ""
            print(f"{key.name:24} {key.scope:8} made {key.created_at:%F}{revoked}")


@commands.command("revoke")
def revoke_key(name: str, data_dir: DataDir = None) -> None:
    """Revoke a key. Every API process refuses it within a second."""
    from app.keys import service
    from app.migrate import migrated

    with migrated(start(data_dir=data_dir)) as database, database.write() as session:
        service.revoke(session, name)
