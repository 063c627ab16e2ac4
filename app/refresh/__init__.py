"""Refreshes, by which a model version goes on learning as rows are appended."""
