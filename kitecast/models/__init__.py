"""The members of an ensemble, and the encoders on which its neural networks are built."""
