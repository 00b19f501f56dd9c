"""The `lexjax` command. Only its flags and its output are public."""
