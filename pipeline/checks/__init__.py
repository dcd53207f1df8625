"""What a version must pass before it replaces the live one. `gate.py` is the way in."""
