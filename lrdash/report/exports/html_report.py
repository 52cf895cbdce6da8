"""A report as one self-contained HTML file, which works offline."""

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go
import plotly.io as pio
from plotly.offline import get_plotlyjs

from lrdash.report.document.blocks import Block, Bullets, Charts, Code, Report, Section
from lrdash.report.exports import table_formats

_STYLESHEET = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
.charts { display: grid; gap: 1.5rem;
  grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)) }
.charts > div { min-width: 0 }
table { margin-top: 1rem }
th, td { font-size: 14px; overflow-wrap: break-word }
pre { background: #f5f6f8; padding: 1rem; white-space: pre-wrap }
"""
# Each chart is first rendered before the rest of its grid is parsed, and so at the wrong width.
_RESIZE_SCRIPT = "document.querySelectorAll('.js-plotly-plot').forEach(c => Plotly.Plots.resize(c))"


def to_html(report: Report) -> bytes:
    """Return the UTF-8 file, which opens with the summary."""
    body = _render_sections([*report.summary, *report.applications, *report.analysis])
    appendix = _render_sections([*report.paper, *report.appendix, *report.reproduction])
    title = escape(report.title)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLESHEET}</style><script>{get_plotlyjs()}</script>"
        f"<body><h1>{title}</h1>{body}<hr><h1>Appendix</h1>{appendix}"
        f"<script>{_RESIZE_SCRIPT}</script></body></html>"
    ).encode()


def _render_sections(sections: Sequence[Section]) -> str:
    return "".join(
        f"<h2>{escape(heading)}</h2>{''.join(map(_render_block, blocks))}"
        for heading, blocks in sections
    )


def _render_block(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    if isinstance(block, Bullets):
        return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in block.items)}</ul>"
    if isinstance(block, Charts):
        return f'<div class="charts">{"".join(map(_render_chart, block.build_figures()))}</div>'
    if isinstance(block, Code):
        return f"<pre>{escape(block.text)}</pre>"
    heading = f"<h3>{escape(block.title)}</h3>" if block.title else ""
    return heading + table_formats.to_html(block)


def _render_chart(figure: go.Figure) -> str:
    # The figure may be cached and shown on a page, so only a copy is restyled.
    restyled = go.Figure(figure).update_layout(template="plotly_white", dragmode="zoom")
    config = {"displaylogo": False, "showSendToCloud": False}
    return pio.to_html(restyled, full_html=False, include_plotlyjs=False, config=config)
