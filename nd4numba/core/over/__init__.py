"""Which elements make each result: one file for each way of choosing them."""
