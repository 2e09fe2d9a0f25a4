"""A language is one TOML manifest. This package reads manifests and finds their tools."""
