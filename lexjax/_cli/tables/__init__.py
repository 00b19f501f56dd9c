"""Tables in files: read in chunks as people save them, and written back."""
