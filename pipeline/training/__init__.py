"""From click histories to a bundle."""
