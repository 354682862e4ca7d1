"""Grows a valid program, with its arguments and its tolerances, from a tree of choices."""
