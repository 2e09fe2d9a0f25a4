"""A backend makes jails. It knows nothing of languages, verdicts or HTTP."""
