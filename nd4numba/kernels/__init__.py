"""All compiled code, and how it is cached and launched. Internal."""
