"""Reading fields, images, tables and indices, and writing results."""
