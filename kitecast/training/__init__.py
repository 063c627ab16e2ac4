"""Making training examples from rows, combining fitted members into an ensemble, and exporting it."""
