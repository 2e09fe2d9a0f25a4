"""Jails that are containers, under runc, gVisor or Kata, made through the Engine API."""
