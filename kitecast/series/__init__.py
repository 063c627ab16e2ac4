"""Regular series: read from files, checked, stored, joined and resampled."""
