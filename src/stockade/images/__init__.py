"""Builds a root file system and an OCI image from one definition."""
