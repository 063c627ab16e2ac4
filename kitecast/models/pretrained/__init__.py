"""A network that forecasts from the history in its window, with weights learned from generated series."""
