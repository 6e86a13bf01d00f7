"""Opt-in advice on speed and repeatability."""
