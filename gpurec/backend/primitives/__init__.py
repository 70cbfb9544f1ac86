"""What each primitive takes and returns; `cpu` and `cuda` have a module for each protocol."""
