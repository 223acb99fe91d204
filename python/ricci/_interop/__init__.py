"""A module or a package for each array library. `ricci._arrays` imports it when the first such array arrives."""
