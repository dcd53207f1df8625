"""How the quotas that were really served did against the clicks that followed."""
