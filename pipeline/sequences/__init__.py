"""From a log to each user's latest clicks: surveys, what has changed since, and merging."""
