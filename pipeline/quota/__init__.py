"""From token probabilities to shares and counts."""
