"""The conditional random field (CRF), on arrays alone. `field.py` defines its energy."""
