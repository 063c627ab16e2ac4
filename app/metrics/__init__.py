"""The service's metrics for Prometheus, and its log of requests."""
