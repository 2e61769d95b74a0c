"""Other libraries' arrays. A library is known by its classes, and is never imported."""
