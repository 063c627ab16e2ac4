"""The feature graph, which turns raw windows into the inputs of a model's members."""
