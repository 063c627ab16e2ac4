"""What a route can ask for, by annotating a parameter."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy.orm import Session

from app.broker import Broker
from app.db import Database
from app.settings import Settings


async def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _broker(request: Request) -> Broker:
    broker: Broker = request.app.state.broker
    return broker


AppBroker = Annotated[Broker, Depends(_broker)]
AppSettings = Annotated[Settings, Depends(_settings)]
AppDatabase = Annotated[Database, Depends(_database)]
"""The database itself, for a route that needs several transactions or must act after its commit."""


def _read(database: AppDatabase) -> Iterator[Session]:
    with database.read() as session:
        yield session


def _write(database: AppDatabase) -> Iterator[Session]:
    with database.write() as session:
        yield session


ReadSession = Annotated[Session, Depends(_read, scope="function")]
WriteSession = Annotated[Session, Depends(_write, scope="function")]
"""A session that is committed before the reply is sent, and rolled back if the route raises."""
