"""What the tests share: references, awkward arrays, and ways to make small arrays act large."""
