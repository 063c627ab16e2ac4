"""A job from its request to its result. It is planned once, and then runs as rounds of tasks on any worker."""
