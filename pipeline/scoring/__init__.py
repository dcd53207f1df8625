"""From sequences to token probabilities."""
