"""Proves each layer of the jail on this host, and repairs what keeps a user from making jails."""
