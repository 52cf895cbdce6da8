"""A report as a Word document, with real tables in APA style. It has no charts."""

import io
import re
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Emu, Inches, Pt, RGBColor

from lrdash.report.document.blocks import Bullets, Report, Section
from lrdash.report.text_table import Row, SectionedTable, is_numeric_cell

FONT_NAME = "Times New Roman"
TEXT_WIDTH = Inches(6.5)
CELL_MARGINS = Inches(0.15)  # left plus right
NOTE_FONT_SIZE = 10
MAX_TABLE_ROWS = 500
MAX_TABLE_COLUMNS = 30
MAX_LARGE_FONT_COLUMNS = 7
MAX_CELL_CHARACTERS = 28  # a longer cell wraps
CELL_PADDING_CHARACTERS = 4

_INVALID_XML_CHARACTER = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
# APA style sets statistical symbols in italics, and omits the zero of a number that is at most 1.
_SYMBOL = re.compile(r"((?<![\w-])(?:B|SE|R(?=²)|p|n|F)(?=²? [=<]|\(\d)|(?<=Δ)R(?=²))")
# A p-value is matched only as the report writes it, since a term can also be named "p = 0.5".
_BOUNDED_NUMBER = re.compile(r"([,*] p (?:< |= (?=0\.\d{3}\b))|(?<!\w)Δ?R² = −?)0(?=\.\d)")
_SYMBOL_LABELS = frozenset({"B", "SE", "p", "n", "M", "SD", "F", "R²"})
_BOUNDED_HEADINGS = frozenset({"p", "β", "R²"})
_LEADING_ZERO = re.compile(r"^([<−]?)0(?=\.\d)")


def to_docx(report: Report) -> bytes:
    """Return the document: the paper's sections, and then the rest as a supplement."""
    writer = _DocumentWriter(report.title)
    writer.write_sections([*report.paper, *report.applications])
    writer.document.add_heading("Supplement", 1).paragraph_format.page_break_before = True
    writer.write_sections([*report.summary, *report.analysis, *report.appendix], level=2)
    buffer = io.BytesIO()
    writer.document.save(buffer)
    return buffer.getvalue()


def _clean_text(text: str) -> str:
    return _INVALID_XML_CHARACTER.sub(" ", text)


def _add_text(paragraph: Any, text: str, size: int | None = None) -> None:
    """Append `text` to `paragraph`, with its statistics in APA style."""
    for index, part in enumerate(_SYMBOL.split(_BOUNDED_NUMBER.sub(r"\1", _clean_text(text)))):
        run = paragraph.add_run(part)
        run.italic = index % 2 == 1 or None
        run.font.size = Pt(size) if size else None


def _add_border(cell: Any, edges: Sequence[str]) -> None:
    borders = OxmlElement("w:tcBorders")  # python-docx has no API for these
    for edge in edges:
        borders.append(OxmlElement(f"w:{edge}", {qn("w:val"): "single", qn("w:sz"): "6"}))
    cell._tc.get_or_add_tcPr().append(borders)


class _DocumentWriter:
    def __init__(self, title: str) -> None:
        self.document: Any = docx.Document()
        self._table_numbers = count(1)
        properties = self.document.core_properties
        properties.author = properties.comments = ""
        properties.title = _clean_text(title)[:255]
        page = self.document.sections[0]
        page.left_margin = page.right_margin = Inches(1)
        for name, size in (("Normal", 12), ("Heading 1", 14), ("Heading 2", 12)):
            style = self.document.styles[name]
            style.element.get_or_add_rPr().remove_all("w:rFonts")  # a theme's font would win
            style.font.name = FONT_NAME
            style.font.size = Pt(size)
            style.font.color.rgb = RGBColor(0, 0, 0)
        heading = self.document.add_paragraph()
        heading.alignment = WD_ALIGN_PARAGRAPH.CENTER
        heading.add_run(_clean_text(title)).bold = True

    def write_sections(self, sections: Sequence[Section], level: int = 1) -> None:
        for section in sections:
            self.document.add_heading(section.heading, level)
            for block in section.blocks:
                if isinstance(block, str):
                    _add_text(self.document.add_paragraph(), block)
                elif isinstance(block, Bullets):
                    for item in block.items:
                        _add_text(self.document.add_paragraph(style="List Bullet"), item)
                elif isinstance(block, SectionedTable):
                    self._write_table(block, block.title or section.heading)

    def _write_table(self, table: SectionedTable, title: str) -> None:
        number = self.document.add_paragraph()
        number.add_run(f"Table {next(self._table_numbers)}").bold = True
        number.paragraph_format.space_before = Pt(12)
        caption = self.document.add_paragraph()
        caption.add_run(_clean_text(title)).italic = True
        for paragraph in (number, caption):
            paragraph.paragraph_format.keep_with_next = True
            paragraph.paragraph_format.space_after = Pt(4)

        all_rows = list(table.iter_rows())
        rows = [
            (row[:MAX_TABLE_COLUMNS], starts_section)
            for row, starts_section in all_rows[:MAX_TABLE_ROWS]
        ]
        self._write_grid(rows, len(table.sections[0]), table.bounded_rows)
        footnote = table.footnote
        if len(all_rows) > MAX_TABLE_ROWS or table.column_count > MAX_TABLE_COLUMNS:
            footnote = f"{footnote} The HTML report has the whole table.".lstrip()
        note = self.document.add_paragraph()
        note.paragraph_format.space_before = Pt(4)
        if footnote:
            label = note.add_run("Note. ")
            label.italic = True
            label.font.size = Pt(NOTE_FONT_SIZE)
            _add_text(note, footnote, NOTE_FONT_SIZE)

    def _write_grid(
        self, rows: list[tuple[Row, bool]], header_count: int, bounded_rows: Collection[str]
    ) -> None:
        """Write `rows` from `SectionedTable.iter_rows`. The first `header_count` are headers."""
        columns = list(zip(*(row for row, _ in rows), strict=True))
        lengths = list(map(_measure_column, columns))
        widths = [Emu(TEXT_WIDTH * length // sum(lengths)) for length in lengths]
        decimal_positions = [
            _locate_decimal_point(column[header_count:], width)
            for column, width in zip(columns, widths, strict=True)
        ]
        font_size = 11 if len(columns) <= MAX_LARGE_FONT_COLUMNS else 8
        grid = self.document.add_table(len(rows), len(columns))
        grid.autofit = False
        for column, width in zip(grid.columns, widths, strict=True):
            column.width = width
        headings, _ = rows[header_count - 1]
        bounded_labels = {" ".join(label.split()) for label in bounded_rows}
        for row_index, grid_row in enumerate(grid.rows):
            row, starts_section = rows[row_index]
            edges = ["top"] if starts_section else []
            if row_index == len(rows) - 1:
                edges.append("bottom")
            for index, (cell, text) in enumerate(zip(grid_row.cells, row, strict=True)):
                cell.width = widths[index]
                if edges:
                    _add_border(cell, edges)
                if index and (row[0] in bounded_labels or headings[index] in _BOUNDED_HEADINGS):
                    text = _LEADING_ZERO.sub(r"\1", text)
                layout = _write_cell(cell, text, font_size)
                if index and row_index >= header_count and _is_single_number(text):
                    # In a table cell, a decimal tab stop aligns the text without a tab character.
                    layout.tab_stops.add_tab_stop(
                        decimal_positions[index], WD_TAB_ALIGNMENT.DECIMAL
                    )
                elif index:
                    layout.alignment = WD_ALIGN_PARAGRAPH.CENTER


def _write_cell(cell: Any, text: str, font_size: int) -> Any:
    """Write `text` in a table's `cell`, and return the format of its paragraph."""
    paragraph = cell.paragraphs[0]
    run = paragraph.add_run(_clean_text(text))
    run.font.size = Pt(font_size)
    run.italic = text in _SYMBOL_LABELS or None
    layout = paragraph.paragraph_format
    layout.space_before = layout.space_after = Pt(2)
    layout.line_spacing = 1
    layout.keep_with_next = True
    return layout


def _is_single_number(text: str) -> bool:
    return is_numeric_cell(text) and " " not in text


def _measure_column(cells: Sequence[str]) -> int:
    """Return the width of a column in characters, with its padding."""
    return min(max(map(len, cells), default=0), MAX_CELL_CHARACTERS) + CELL_PADDING_CHARACTERS


def _locate_decimal_point(cells: Sequence[str], width: int) -> Emu:
    """Return the position of the decimal point that centres `cells` in a column of `width` EMU."""
    parts = [cell.partition(".") for cell in cells if " " not in cell]
    left = max((len(integer) for integer, _, _ in parts), default=0)
    right = max((len(point + decimals) for _, point, decimals in parts), default=0)
    fraction = min(0.5 + (left - right) / 2 / _measure_column(cells), 0.95)
    return Emu(int(fraction * (width - CELL_MARGINS)))
