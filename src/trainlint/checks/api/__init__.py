"""TRN2xx: library APIs."""
