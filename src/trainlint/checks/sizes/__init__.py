"""TRN3xx: sizes and ranges."""
