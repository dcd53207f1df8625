"""What the engineer on call does to a deployment, and its upkeep."""
