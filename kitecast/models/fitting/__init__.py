"""How members are fitted: the training loop of the networks, their losses, and ridge regression."""
