"""From pin files to the versions that a file will run with, each with its source."""
