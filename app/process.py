"""Settings of the interpreter and the allocator that keep the API's process small and quick to answer."""

import ctypes
import gc
import os
import sys

SWITCH_S = 0.0002
RELEASE_EVERY_S = 10


def before_imports() -> None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own allocator keeps what it has freed.
    gc.disable()  # Imports make little garbage, and searching for it slows the start.


def before_serving() -> None:
    gc.freeze()  # Otherwise each full collection would hold up a forecast while it walks through every module.
    gc.enable()
    # A forecast releases the interpreter's lock several times, and each time waits this long for any busy thread.
    sys.setswitchinterval(SWITCH_S)


def release_memory(_state: object) -> None:
    """Give the memory that uploads and large requests have freed back to the system."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it, and only glibc needs it.
        trim(0)
