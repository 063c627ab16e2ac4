"""Trained models: immutable versions, their revisions, and aliases that move."""
