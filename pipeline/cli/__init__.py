"""Arguments in, tables or JSON out. A command imports its job when it is called."""
