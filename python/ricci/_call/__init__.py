"""Kernels, the recipes that store them, and what is known of a call before it runs."""
