"""Reading of data files into a `Table`.

1. `formats` converts the file's bytes to a `Grid` of cells.
2. `layout` locates the header and the data rows in the grid.
3. `parsing` parses every cell once, infers each column's type and converts its values.

A row *number* counts from 1, as a spreadsheet shows it. A row *index* is a position, counted from
0, in an array that may omit the empty rows.
"""

from lrdash.readers.file_reader import read_table
from lrdash.readers.text_encodings import ENCODINGS

__all__ = ["ENCODINGS", "read_table"]
