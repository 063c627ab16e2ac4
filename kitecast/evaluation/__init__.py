"""Scoring forecasts, and the naive forecast that every score is compared with."""
