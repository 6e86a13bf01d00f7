"""One file per kind of fact. Each is imported at start-up, and patches once its library has been imported."""
