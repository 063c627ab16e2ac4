"""Retraining a model, and deciding whether its new version replaces the one in production."""
