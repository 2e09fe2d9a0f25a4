"""The Model Context Protocol server. It loads the SDK, so import it only where it is used."""
