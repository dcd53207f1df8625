"""From the click log to each user's latest clicks."""
