"""Checks and times the contenders of a task: ricci and its peers."""
