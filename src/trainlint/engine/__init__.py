"""Runs the checks over files: selection, placement, suppression, the cache and the workers."""
