"""One file per fix. A fix is text edits; `engine.fixing` applies them, and parses the result."""
