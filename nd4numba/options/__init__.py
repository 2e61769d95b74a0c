"""Each family's options: one frozen class that parses, checks and binds its own keywords."""
