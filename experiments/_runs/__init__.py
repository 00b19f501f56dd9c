"""Training runs: their flags, their records, and the tables and plots made of those."""
