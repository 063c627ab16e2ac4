"""Deciding a job's next tasks from the outcomes of its earlier ones. Nothing here trains a model."""
