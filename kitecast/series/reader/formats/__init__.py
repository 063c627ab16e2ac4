"""The readers that turn the bytes of each file format into cells."""
