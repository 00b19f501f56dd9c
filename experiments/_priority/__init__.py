"""The parts of `experiments.priority`: losses that conflict, and learning without the old rows."""
