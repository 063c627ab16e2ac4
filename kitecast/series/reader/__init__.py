"""The steps of reading a file, which `kitecast.series.read` takes in order."""
