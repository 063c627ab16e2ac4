"""Generates series and trains the pre-trained network on them: `python -m kitecast.pretraining`."""
