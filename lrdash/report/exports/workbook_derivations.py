"""Spreadsheet formulas for derived columns. Empty text stands for a missing value."""

from collections.abc import Mapping, Sequence

from lrdash.data.derivations import Bins, RowMean
from lrdash.data.expressions import Formula
from lrdash.data.preprocessing.encoders import ColumnEncoder


def build_derivation(formula: Formula, operand_cells: Mapping[str, str]) -> str:
    """Return the spreadsheet formula of a row formula. That of `Bins` gives the band's index."""
    if isinstance(formula, RowMean):
        cells = [operand_cells[name] for name in formula.items]
        scores = [
            f'IF({cell}="",0,{formula.reversal_sum!r}-{cell})'
            if name in formula.reverse
            else f"N({cell})"
            for name, cell in zip(formula.items, cells, strict=True)
        ]
        count = "+".join(f"COUNT({cell})" for cell in cells)
        return f'IF({count}<{formula.required_count},"",({"+".join(scores)})/({count}))'
    if isinstance(formula, Bins):
        cell = operand_cells[formula.column]
        index = "+".join(f"({cell}>={edge!r})" for edge in formula.edges)
        return f'IF({cell}="","",0+{index})'
    assert isinstance(formula, tuple)
    left, right = (
        operand_cells[operand] if isinstance(operand, str) else f"({operand!r})"
        for operand in formula[::2]
    )
    operator = formula[1]
    missing_conditions = f'{left}="",{right}=""'
    if operator == "/":
        missing_conditions += f",{right}=0"
    return f'IF(OR({missing_conditions}),"",{left}{operator}{right})'


def choose_level_code(encoder: ColumnEncoder, labels: Sequence[str], index: str) -> str:
    """Return the formula for the code of the label whose index in `labels` is formula `index`."""
    codes = ",".join(str(encoder.codes.get(label, "NA()")) for label in labels)
    return f"CHOOSE({index}+1,{codes})"
