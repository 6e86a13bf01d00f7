"""TRN0xx: the files themselves."""
