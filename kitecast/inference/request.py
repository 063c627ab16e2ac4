"""What a forecast is asked with. The tables are checked apart, a column at a time."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, ValidationError

from kitecast.errors import InputError
from kitecast.text import quoted
from kitecast.types import Record

END = "end"
WITHOUT_HISTORY = frozenset({"day", "issued_at", "series", "fallback", "max_staleness", "archive"})
Threshold = Annotated[int, Field(gt=-(2**63), lt=2**63)] | Annotated[float, Field(allow_inf_nan=False)]


class Request(Record):
    model_config = ConfigDict(strict=True)

    model: str | None = None
    """Ignored by a model file that is run on its own."""
    history: dict[str, Any] | None = None
    """The contract's `history_columns` and `timestamp`, each a list of at least `lookback` values; null is a missing
    value. Or by position: `{"columns": [...], "data": [[...]]}`. A model of many series also takes `series`.
    Left out, it is read from the model's dataset."""
    future: dict[str, Any] | None = None
    """The contract's `future_columns` and `timestamp`, from the step after `history`. Left out if there are none.
    Without `history`, any of them, to override what is stored."""
    horizon: int | None = Field(None, ge=1)
    """Steps to forecast. By default as many as `future` covers, or else the contract's `horizon`."""
    thresholds: list[Threshold] = Field(default_factory=list, max_length=20, json_schema_extra={"default": []})
    """Values of the target. The reply gives the probability that each is exceeded, at each step."""
    accept_scale: list[str] = Field(default_factory=list, max_length=200, json_schema_extra={"default": []})
    """Columns whose scale is meant, however far it is from training."""

    day: str | None = None
    """`tomorrow` or a date: forecast all of that local day. A model with a `gate` forecasts tomorrow by default."""
    issued_at: str | None = None
    """ISO 8601. Forecast as of then, from no reading that was due and no weather issued later. By default now.
    `end` is as of the dataset's last reading, with whatever weather is stored."""
    series: list[str] | None = Field(None, min_length=1)
    """By default all that the model knows."""
    fallback: bool = True
    """False asks for a 503 in place of a degraded forecast."""
    max_staleness: str | None = None
    """A duration. An older last reading is a 503. By default P7D, or three steps if that is longer."""
    archive: bool = True
    """False keeps the forecast out of the archive and the live scores."""

    @property
    def is_replay(self) -> bool:
        """Whether only what was known at `issued_at` may be read."""
        return self.issued_at not in (None, END)

    @classmethod
    def read(cls, request: object) -> Self:
        try:
            return cls.model_validate(request)
        except ValidationError as error:
            # A misspelt field is also a missing one, and the misspelling says more.
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            field = fault["loc"][0] if fault["loc"] else "request"
            value = "" if fault["type"] in ("missing", "extra_forbidden") else f", not {fault['input']!r:.60}"
            raise InputError(
                "invalid_request",
                f"{field:.60}: {fault['msg']}{value}. The fields are {quoted(cls.model_fields, most=None)}.",
            ) from None
