"""Admit, run, classify. The only place that decides a `Status`."""
