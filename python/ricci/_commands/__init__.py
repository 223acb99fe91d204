"""What `python -m ricci` runs."""
