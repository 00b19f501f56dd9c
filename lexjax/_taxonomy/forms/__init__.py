"""A module for each form that a file can give a tree in. `reading` chooses among them.

`splitting` turns text into a `Table`. Each form's `fits(table)` then yields its ways to read that
table, each with the evidence for it.
"""
