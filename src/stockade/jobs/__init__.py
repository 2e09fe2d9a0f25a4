"""Queued runs: jobs, their webhooks, and the workers that take runs from Redis."""
