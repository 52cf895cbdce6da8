"""A table of text as HTML that pastes into Word, as LaTeX, and as an Excel workbook."""

import io
from html import escape

import xlsxwriter

from lrdash.report.exports.latex import escape_latex
from lrdash.report.text_table import SectionedTable, split_suffix

_CSS_BORDER = "1px solid currentColor"
_ALL_EXCEL_CELLS = "A1:XFD1048576"
_EXCEL_THIN_BORDER = 1
_EXCEL_NO_BORDER = 0


def _get_alignment(column_index: int) -> str:
    return "left" if column_index == 0 else "right"


def _render_cell_html(cell: str) -> str:
    """Return a cell's HTML, with any asterisks or bracket hanging into its right padding."""
    text, suffix = split_suffix(cell)
    if not suffix:
        return escape(text)
    suffix_html = f'<span style="display:inline-block;width:0">{suffix}</span>'
    return f'<span style="white-space:nowrap">{escape(text)}{suffix_html}</span>'


def to_html(table: SectionedTable) -> str:
    """Return an HTML fragment. Its styles are inline, because copying preserves only those."""
    html_rows = []
    for row_index, (row, starts_section) in enumerate(table.iter_rows()):
        tag = "th" if row_index < len(table.sections[0]) else "td"
        row_style = "padding:1px 1.5em 1px 10px;border:0;"
        if starts_section:
            row_style += f"border-top:{_CSS_BORDER};"
        cells = ""
        for index, cell in enumerate(row):
            style = f"{row_style}text-align:{_get_alignment(index)}"
            cells += f'<{tag} style="{style}">{_render_cell_html(cell)}</{tag}>'
        html_rows.append(f"<tr>{cells}</tr>")
    table_style = (
        f"border-collapse:collapse;border-bottom:{_CSS_BORDER};font-variant-numeric:tabular-nums"
    )
    table_html = f'<table style="{table_style}">{"".join(html_rows)}</table>'
    return f'<div style="overflow-x:auto">{table_html}<small>{escape(table.footnote)}</small></div>'


def _render_cell_latex(cell: str) -> str:
    text, suffix = split_suffix(cell)
    return escape_latex(text) + (rf"\rlap{{{escape_latex(suffix)}}}" if suffix else "")


def to_latex(table: SectionedTable) -> str:
    """Return a `tabular` environment and its note, which need no LaTeX package."""
    alignments = "l" + r"r@{\hspace{2em}}" * (table.column_count - 1)
    lines = [rf"\begin{{tabular}}{{{alignments}}}"]
    for row, starts_section in table.iter_rows():
        if starts_section:
            lines.append(r"\hline")
        lines.append(" & ".join(map(_render_cell_latex, row)) + r" \\")
    lines += [r"\hline", r"\end{tabular}"]
    if table.footnote:
        lines.append(rf"\par{{\footnotesize {escape_latex(table.footnote)}\par}}")
    return "\n".join(lines) + "\n"


def to_xlsx(table: SectionedTable) -> bytes:
    """Return an xlsx file in which every cell is a string.

    Excel therefore evaluates no cell as a formula, and does not read (0.05) as −0.05.
    """
    footnote_row = ([table.footnote], True)
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("Models")
        for row_index, (row, starts_section) in enumerate([*table.iter_rows(), footnote_row]):
            top_border = _EXCEL_THIN_BORDER if starts_section else _EXCEL_NO_BORDER
            for column_index, cell in enumerate(row):
                properties = {"top": top_border, "align": _get_alignment(column_index)}
                sheet.write_string(row_index, column_index, cell, workbook.add_format(properties))
        sheet.set_column(0, table.column_count - 1, width=26)
        sheet.ignore_errors({"number_stored_as_text": _ALL_EXCEL_CELLS})
    return buffer.getvalue()
