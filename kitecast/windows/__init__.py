"""Cutting a model's input windows out of stored rows, for training and for serving alike."""
