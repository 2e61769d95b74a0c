"""How each family's work is cut up into jobs for the tile loop."""
