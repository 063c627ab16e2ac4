"""Turning a job's request into a plan, and refusing a job that cannot work."""
