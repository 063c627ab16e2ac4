"""Running one task of a job. This is the only part of `jobs` that imports torch."""
