"""Keeping the API's process small and prompt."""

import ctypes
import gc
import os
import sys
from functools import cache

# Parts that these libraries are also built or installed without, and would load for nothing: cloud storage, and a
# command line. A name that a later version drops does no harm.
UNUSED_MODULES = ("pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs", "httpx._main")
MEMOISED = type(cache(print))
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
    # chardet loads 23 MB of language models for any text file, and would keep them for good. It only memoises reading
    # them, so an upload in progress keeps its own or reads them again. Where they have moved, they stay loaded.
    for member in list(getattr(sys.modules.get("chardet.models"), "__dict__", {}).values()):
        if isinstance(member, MEMOISED):
            member.cache_clear()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it, and only glibc needs it.
        trim(0)
