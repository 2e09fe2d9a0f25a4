"""Jails made directly from Linux namespaces, cgroups and seccomp."""
