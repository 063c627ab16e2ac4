"""What a column means: its quantity, unit, bounds, missing codes and aggregation.

No other package reads a meaning from a column's name. This one needs no pandas, because a model's contract uses it.
"""
