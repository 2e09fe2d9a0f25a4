"""The web console: a page and its static files. It uses the same API as any other client."""
