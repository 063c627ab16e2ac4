"""The jobs resource: submitting, queueing, following and ending jobs."""
