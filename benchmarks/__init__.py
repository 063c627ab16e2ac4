"""Each module with a `main` is a benchmark: `python -m benchmarks.NAME`. `make bench` runs them all."""

import os

# A developer's own settings must never point a benchmark at real data.
for name in [name for name in os.environ if name.upper().startswith("KITECAST_")]:
    del os.environ[name]
