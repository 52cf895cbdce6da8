"""Assembly of the converted columns into a data frame, without copying the numbers."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from lrdash.readers.parsing.cells import ParsedCells
from lrdash.readers.parsing.type_inference import ParsedColumn


def build_frame(
    cells: ParsedCells, columns: list[ParsedColumn], results: list[Any]
) -> pd.DataFrame:
    """Assemble a data frame. Adjacent numeric columns become one block that views `cells.values`.

    results: what `ColumnConverter.convert_column` returned for each of `columns`.
    """
    # A view keeps all of `cells.values` in memory, so copy if under half of it is numeric columns.
    numeric_count = sum(isinstance(result, np.dtype) for result in results)
    should_copy = 2 * numeric_count < len(cells.values)
    blocks: list[tuple[Any, np.ndarray]] = []
    block_start = 0
    for position, (column, result) in enumerate(zip(columns, results, strict=True)):
        next_position = position + 1
        if isinstance(result, np.dtype):
            is_block_continued = (
                next_position < len(columns)
                and results[next_position] is result
                and columns[next_position].index == column.index + 1
            )
            if is_block_continued:
                continue
            block = cells.values[columns[block_start].index : column.index + 1].view(result)
            if should_copy:
                block = block.copy()
        elif isinstance(result, np.ndarray):
            block = result[None]
        else:
            block = result
        blocks.append((block, np.arange(block_start, next_position)))
        block_start = next_position
    names = pd.Index([column.name for column in columns], dtype="str")
    return create_dataframe_from_blocks(blocks, pd.Index(cells.row_numbers, name="row"), names)
