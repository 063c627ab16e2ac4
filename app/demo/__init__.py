"""The `kitecast demo` command, which uploads, trains and forecasts over HTTP on a temporary server."""
