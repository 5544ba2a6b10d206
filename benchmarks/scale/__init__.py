"""How clined's costs grow with its history, its load and its input."""
