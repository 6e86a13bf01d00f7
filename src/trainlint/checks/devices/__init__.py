"""TRN4xx: devices."""
