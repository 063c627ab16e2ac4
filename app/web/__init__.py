"""The web console. It runs in the browser, on the public API alone."""
