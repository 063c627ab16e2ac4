"""The names that users give to datasets, models and aliases, and the references made of them."""

import re
from typing import Annotated

from pydantic import AfterValidator

NAME = re.compile(r"\w[\w.-]{0,79}")
NUMBERS = re.compile(r"(\d+)(?:\.(\d+))?")
"""What follows the @ in a reference to a version or a revision: `3` or `3.17`."""


def _check_name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError("a name is 1 to 80 letters, digits, '_', '.' or '-', and does not start with '.' or '-'")
    return text


def _check_ref(text: str) -> str:
    if not all(NAME.fullmatch(part) for part in text.split("@", 1)):
        raise ValueError("a model is referred to as name, name@3, name@3.17 or name@alias")
    return text


Name = Annotated[str, AfterValidator(_check_name)]
Ref = Annotated[str, AfterValidator(_check_ref)]
