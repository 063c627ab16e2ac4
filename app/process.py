"""Keeping the API's process small and prompt."""

import ctypes
import gc
import os
import sys

# Optional parts of libraries, which would be loaded for nothing: cloud storage, and a command line.
UNUSED_MODULES = ("pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs", "httpx._main")
SWITCH_S = 0.0002
RELEASE_EVERY_S = 10


def before_imports() -> None:
    sys.modules.update(dict.fromkeys(UNUSED_MODULES))  # type: ignore[arg-type]
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Its own allocator keeps what it has freed.
    gc.disable()  # Importing makes little garbage, and the search for it is slow.


def before_serving() -> None:
    gc.freeze()  # Or each full collection would hold up a forecast while it walks through every module.
    gc.enable()
    # A forecast gives up the interpreter several times, and each time waits this long for any thread that is busy.
    sys.setswitchinterval(SWITCH_S)


def release_memory(_state: object) -> None:
    """Gives back to the system what uploads and large requests no longer need."""
    import chardet.models

    # chardet loads 23 MB of language models for any text file, and would keep them for good.
    for member in vars(chardet.models).values():
        if hasattr(member, "cache_clear"):
            member.cache_clear()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it, and only glibc needs it.
        trim(0)
