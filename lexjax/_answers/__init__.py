"""From logits to probabilities, answers and metrics."""
