"""One log format for every process: a JSON object a line, or plain text for a person at a terminal."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from app.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object. A record can add keys with `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            "request_id": request_id.get(),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({key: value for key, value in line.items() if value} | getattr(record, "fields", {}))


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        request = f"[{identity}] " if (identity := request_id.get()) else ""
        return f"{self.formatTime(record)} {record.levelname} {request}{super().format(record)}"


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    is_text = settings.log_format == "text" if settings.log_format else sys.stderr.isatty()
    handler.setFormatter(TextFormatter() if is_text else JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    for package in ("app", "worker", "kitecast"):
        logging.getLogger(package).setLevel(settings.log_level)
