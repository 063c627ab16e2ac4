"""The options, decisions and findings that all steps of reading one file share."""

from dataclasses import dataclass, field
from typing import Any

from kitecast.series.findings import Finding
from kitecast.series.options import ReadOptions
from kitecast.series.readings import DatasetInfo


@dataclass
class Context:
    options: ReadOptions
    dataset: DatasetInfo | None = None
    """The dataset to which the rows are added, or None if they start a new one."""
    precedent: ReadOptions = field(default_factory=ReadOptions)
    """The options with which the dataset's first file was read. They decide what a few new rows leave ambiguous."""
    is_exact: bool = False
    """Whether the rows are in the API's own JSON form, in which a timestamp is exactly the start of its interval."""
    findings: list[Finding] = field(default_factory=list)
    decided: dict[str, Any] = field(default_factory=dict)

    def decide(self, **options: Any) -> None:
        """Record a choice under the name of the option that overrides it."""
        self.decided |= options

    def report(self, code: str, detail: str, **where: Any) -> None:
        self.findings.append(Finding(code=code, detail=detail, **where))

    @property
    def read_as(self) -> ReadOptions:
        return self.options.model_copy(update=self.decided)

    def stored_name(self, name: str) -> str:
        return (self.options.rename or {}).get(name, name)

    def is_stored(self, name: str) -> bool:
        """Return whether the dataset already has this column of the file."""
        return self.dataset is not None and self.stored_name(name) in self.dataset.columns
