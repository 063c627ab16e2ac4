"""Invalidation of cached model lookups before a reply can report a promotion or a finished refresh.

A caller that learns of either from this process must get the new version or revision from this process's /predict.
"""

from collections.abc import AsyncIterator

from fastapi import Depends, Request


class Changes:
    """Counts the events after which a model reference may point to another version or revision.

    Call `note` after reading or writing anything that may show such a change, and before reporting it to anyone.
    """

    def __init__(self) -> None:
        self.count = 0

    def note(self) -> None:
        self.count += 1


async def _note_before_replying(request: Request) -> AsyncIterator[None]:
    yield
    request.app.state.model_changes.note()


MAY_SHOW_CHANGES = Depends(_note_before_replying, scope="function")
"""A router dependency that invalidates the cached model lookups before each reply is sent."""
