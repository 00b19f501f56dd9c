"""`LexClassifier`: feature encoders, a small network under lex heads, and the model file."""
