"""The file formats of a report."""

from lrdash.report.document.blocks import Report
from lrdash.report.exports.html_report import to_html

REPORT_EXTENSIONS = ("html", "docx")


def render_report(report: Report, extension: str) -> bytes:
    """Return the file of `report`, for one of `REPORT_EXTENSIONS`."""
    if extension == "html":
        return to_html(report)
    from lrdash.report.exports.word_report import to_docx  # slow to import, and seldom needed

    return to_docx(report)
