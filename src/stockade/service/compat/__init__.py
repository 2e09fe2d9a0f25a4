"""Stand-ins for Judge0, Piston and SandboxFusion. They only translate; docs/migration.md lists the differences."""
