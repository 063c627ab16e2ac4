"""Pagination of the API's lists."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int
    limit: int
    offset: int


@dataclass(frozen=True)
class PageRequest:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0

    def of(self, session: Session, query: Select[Any], describe: Callable[[Any], Item]) -> Page[Item]:
        """Return this page of an ordered query that selects one entity."""
        total = session.execute(select(func.count()).select_from(query.order_by(None).subquery())).scalar_one()
        rows = session.scalars(query.limit(self.limit).offset(self.offset))
        return Page(items=[describe(row) for row in rows], total=total, limit=self.limit, offset=self.offset)


Paging = Annotated[PageRequest, Depends()]
