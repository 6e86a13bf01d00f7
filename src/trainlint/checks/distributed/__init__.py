"""Rules about programs that run as several processes."""
