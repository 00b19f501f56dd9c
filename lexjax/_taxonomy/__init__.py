"""The tree, its label encoding and its file readers. NumPy only."""
