"""Running a job: on which threads, and with what kept from the last time."""
