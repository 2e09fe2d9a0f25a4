"""What runs in the launcher, the template and the jail.

The jail's own Python imports this as a top-level package, so it uses relative imports and the standard library only.
It imports little, because every jail inherits what it loads.
"""
