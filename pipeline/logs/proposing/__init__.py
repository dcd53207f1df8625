"""What `init` proposes, from one look at a log and its items. Rounds guess nothing: they obey what it wrote."""
