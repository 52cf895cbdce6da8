"""One reader per family of file formats. Each converts bytes to a `Grid` of cells."""
