"""A module for each form that a file can give links in. `reading` chooses among them."""
