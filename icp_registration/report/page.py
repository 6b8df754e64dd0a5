"""One self-contained HTML page. Every piece escapes its text, so users' names stay text."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NewType

from icp_registration import __version__
from icp_registration.io.output import atomic_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Html = NewType("Html", str)

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2127; background: white;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; overflow-wrap: anywhere; }
h2 { font-size: 1.2rem; margin-top: 2rem; border-bottom: 1px solid #d5d9de; }
.verdict { padding: .7rem 1rem; border-left: .4rem solid; font-weight: 600; }
.good { background: #e6f4ea; color: #14532d; }
.bad { background: #fdecea; color: #7f1d1d; }
th { text-align: left; vertical-align: top; padding-right: 1.5rem; color: #505a66; }
td { overflow-wrap: anywhere; }
pre { background: #f3f5f7; padding: .7rem 1rem; overflow-x: auto; }
.rows td { vertical-align: top; padding-right: 1.5rem; }
.rows td:not(:last-child), th { white-space: nowrap; }
figure { margin: 0 0 1rem; }
img { width: 100%; }
figcaption, footer { color: #505a66; font-size: .9rem; }
footer { margin-top: 2rem; }
"""


def write_page(path: Path, title: str, pieces: Iterable[Html]) -> None:
    body = "\n".join(pieces)
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{html.escape(title)}</h1>
{body}
<footer>icp_registration {__version__}</footer>
</body>
</html>
"""
    with atomic_output(path) as file:
        file.write(page.encode(errors="replace"))


def verdict(text: str, good: bool) -> Html:
    return Html(f'<p class="verdict {"good" if good else "bad"}">{html.escape(text)}</p>')


def heading(text: str) -> Html:
    return Html(f"<h2>{html.escape(text)}</h2>")


def paragraph(text: str) -> Html:
    return Html(f"<p>{html.escape(text)}</p>")


def preformatted(text: str) -> Html:
    return Html(f"<pre>{html.escape(text)}</pre>")


def facts(rows: Iterable[tuple[str, str]]) -> Html:
    """A table of labels and values."""
    cells = (f"<tr><th>{html.escape(k)}</th><td>{html.escape(v)}</td></tr>" for k, v in rows)
    return Html(f"<table>{''.join(cells)}</table>")


def plain_facts(rows: Sequence[tuple[str, str]]) -> str:
    """The same table for a terminal, which control characters in a name must not steer."""
    width = max(len(label) for label, _ in rows)
    lines = (f"{label:<{width}}  {value}" for label, value in rows)
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def table(titles: Iterable[str], rows: Iterable[Iterable[str]]) -> Html:
    def row(tag: str, cells: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return Html(f'<table class="rows">{row("th", titles)}{body}</table>')


def picture(figure: "Figure", caption: str) -> Html:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    source = png_address(image.getvalue())
    return drawing(Html(f'<img src="{source}" alt="{html.escape(caption)}">'), caption)


def drawing(content: Html, caption: str) -> Html:
    return Html(f"<figure>{content}<figcaption>{html.escape(caption)}</figcaption></figure>")


def png_address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
