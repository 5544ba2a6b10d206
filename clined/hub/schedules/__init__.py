"""Schedules: their definitions, the files that hold some of them, and firing them."""
