"""Judging and evaluating. It reaches jails only through a Runner."""
