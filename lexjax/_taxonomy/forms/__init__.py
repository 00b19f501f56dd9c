"""A reader for each form that a file can give a tree in. `reading` chooses among them."""
