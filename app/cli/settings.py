"""The options of the commands that work on the database itself."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kitecast.errors import InputError

if TYPE_CHECKING:
    from app.settings import Settings

DataDir = Annotated[Path | None, typer.Option(help="The embedded database's folder.  [default: kitecast-data]")]
Slots = Annotated[int | None, typer.Option(help="Training processes.  [default: one a core, at most 8]")]


def start(**options: object) -> "Settings":
    """Read the settings, with the options that were given on top, and set up logging."""
    from pydantic import ValidationError

    from app.logs import configure_logging
    from app.settings import Settings

    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        complaints = (f"KITECAST_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
        raise InputError("invalid_setting", "; ".join(complaints)) from None
    configure_logging(settings)
    return settings
