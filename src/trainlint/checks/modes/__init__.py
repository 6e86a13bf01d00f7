"""TRN6xx: training and evaluation modes, and what a network hands to its loss."""
