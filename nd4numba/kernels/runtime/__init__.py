"""Planning a job, describing it to the tile loop, and launching it."""
