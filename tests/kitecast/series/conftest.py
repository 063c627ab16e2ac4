import pytest

from kitecast.errors import KitecastError
from kitecast.series.export import to_columns
from kitecast.series.options import ReadOptions
from kitecast.series.read import read_file
from kitecast.series.reader.context import Context


class Read:
    """A file as it was read, in the terms of the API."""

    def __init__(self, content, **options):
        data = content.encode() if isinstance(content, str) else content
        self.upload = read_file(data, Context(ReadOptions(**options)))
        self.readings = self.upload.readings
        self.columns = to_columns(self.readings)
        self.times = self.columns["timestamp"]
        self.step = str(self.readings.grid.step)
        self.findings = {finding.code: finding for finding in self.upload.findings}


@pytest.fixture(scope="session")
def read():
    return Read


@pytest.fixture(scope="session")
def refusal():
    def refusal(content, **options):
        with pytest.raises(KitecastError) as caught:
            Read(content, **options)
        return caught.value

    return refusal
