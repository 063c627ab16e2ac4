"""Forecasts from stored history, their scores once the readings are in, and signs of drift."""
