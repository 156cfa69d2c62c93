"""The spatial potentials. A new built-in one subclasses `base.Potential` and gets a name in `registry.py`."""
