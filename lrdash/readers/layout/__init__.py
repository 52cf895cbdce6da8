"""Detection of the table in a grid, independent of the file format.

A sheet divides into `blocks` at empty rows, titles and headers. Within a block, the data is the run
of rows with similar `row_profiles`, and the header is above it. `table_layout` locates both from
the grid's head. `body_filter` then removes rows that are not data, such as footnotes and totals.

In this package a *value* is a number, a date or a quantity such as 12 kg, as opposed to text. The
thresholds are empirical.
"""
