"""Facts about this machine, which the engine, the backends and the doctor share."""
