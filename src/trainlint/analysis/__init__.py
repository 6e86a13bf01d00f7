"""Works out what a file does, in order, without running it. `docs/architecture.md` has the reasons."""
