"""The table for a paper, as text, Markdown, HTML and LaTeX. Users' text stays text in each."""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from linkfit.present.sheet import HTML_CLASSES, WIDTH, printable, wrapped

LONGEST_NAME = 40  # characters beside the numbers; a longer name gets a line of its own


class Cell(NamedTuple):
    """A number, and what qualifies it: '2.19' and '(2.14 to 2.24)'."""

    value: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.value} {self.detail}".strip()


class Row(NamedTuple):
    """A heading has no cells, and the rows under it are `nested`."""

    name: str
    cells: Sequence[Cell] = ()
    nested: bool = False


@dataclass(frozen=True, repr=False)
class CoefficientTable:
    """Fits side by side. It prints as text, and a notebook shows it as HTML."""

    names: Sequence[str]
    measures: Sequence[str]  # what each column's numbers are
    rows: Sequence[Row]
    statistics: Sequence[Row]
    notes: Sequence[str]

    def to_text(self) -> str:
        """Aligned text. Columns that do not fit in 99 characters continue below."""
        rows = [*self.rows, *self.statistics]
        names = ["", "", *("  " * row.nested + printable(row.name) for row in rows)]
        room = max(len(name) for name in names if len(name) <= LONGEST_NAME)
        blocks: list[list[str]] = []
        for j in range(len(self.names)):
            column = self._text_column(j, rows)
            if blocks and room + len(blocks[-1][0]) + len(column[0]) <= WIDTH:
                blocks[-1] = [a + b for a, b in zip(blocks[-1], column, strict=True)]
            else:
                blocks.append(column)
        notes = "\n".join(line for note in self.notes for line in wrapped("", note))
        return "\n\n".join([*(self._ruled(names, room, block) for block in blocks), notes]).rstrip()

    def _text_column(self, j: int, rows: Sequence[Row]) -> list[str]:
        cells = [row.cells[j] if row.cells else Cell() for row in rows]
        width = max(len(cell.value) for cell in cells)
        lines = [self.names[j], self.measures[j], *(f"{v:>{width}} {d}" for v, d in cells)]
        lines = [printable(line).rstrip() for line in lines]
        return ["   " + line.ljust(max(map(len, lines))) for line in lines]

    def _ruled(self, names: Sequence[str], room: int, block: Sequence[str]) -> str:
        lines = [
            "\n".join([*wrapped("", name), " " * room]) + cells
            if len(name) > room
            else name.ljust(room) + cells
            for name, cells in zip(names, block, strict=True)
        ]
        rule, end = "-" * (room + len(block[0])), 2 + len(self.rows)
        ruled = [*lines[:2], rule, *lines[2:end], rule, *lines[end:]]
        return "\n".join(line.rstrip() for line in ruled)

    __str__ = __repr__ = to_text

    def to_markdown(self) -> str:
        """A pipe table, as GitHub, Pandoc and Quarto read it."""
        count = len(self.names)
        header = [_markdown(f"{a}: {b}") for a, b in zip(self.names, self.measures, strict=True)]
        lines = [["", *header], [":--", *["--:"] * count]]
        for name, cells, nested in (*self.rows, *self.statistics):
            shown = "&emsp;" * nested + _markdown(name)
            lines.append([shown, *(_markdown(str(cell)) for cell in cells or [Cell()] * count)])
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n\n".join([table, *map(_markdown, self.notes)]) + "\n"

    def to_html(self) -> str:
        """A fragment that carries its own styles."""
        span, rule = 'colspan="2" style="text-align:center;padding:.2em .6em', "1px solid"
        names = "".join(f'<th scope="col" {span}">{html.escape(x)}</th>' for x in self.names)
        measures = "".join(f'<td {span}">{html.escape(x)}</td>' for x in self.measures)
        bodies = "".join(
            f'<tbody style="border-top:{rule}">{"".join(map(self._html_row, rows))}</tbody>'
            for rows in (self.rows, self.statistics)
        )
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        return (
            f'<div class="{HTML_CLASSES}"><div style="overflow-x:auto">'
            f'<table style="border-collapse:collapse;border-top:{rule};border-bottom:{rule}">'
            f"<thead><tr><td></td>{names}</tr><tr><td></td>{measures}</tr></thead>{bodies}"
            f"</table></div>{notes}</div>"
        )

    _repr_html_ = to_html

    def _html_row(self, row: Row) -> str:
        cell = '<td style="white-space:nowrap;text-align:{};padding:.2em {}">{}</td>'
        cells = (
            cell.format("right", ".15em .2em 1em", html.escape(value))
            + cell.format("left", ".15em", html.escape(detail))
            for value, detail in row.cells or [Cell()] * len(self.names)
        )
        style = f"text-align:left;font-weight:normal;padding-left:{0.3 + 1.2 * row.nested}em"
        name = f'<th scope="row" style="{style}">{html.escape(row.name)}</th>'
        return f"<tr>{name}{''.join(cells)}</tr>"

    def to_latex(self) -> str:
        """A `tabular` and its notes, to go inside a `table`. It needs the booktabs package."""

        def heading(texts: Sequence[str]) -> str:
            return "".join(rf" & \multicolumn{{2}}{{c}}{{{_latex(x)}}}" for x in texts) + r" \\"

        def line(row: Row) -> str:
            cells = (_latex_number(part) for cell in row.cells for part in cell)
            # The braces keep a leading [ or * from being read as part of the line break before it.
            name = r"\quad " * row.nested + f"{{{_latex(row.name)}}}"
            return " & ".join([name, *cells]) + r" \\"

        columns = r" r@{\ }l" * len(self.names)
        lines = [
            *(rf"\begin{{tabular}}{{l{columns}}}", r"\toprule"),
            *(heading(self.names), heading(self.measures), r"\midrule"),
            *(*map(line, self.rows), r"\midrule", *map(line, self.statistics)),
            *(r"\bottomrule", r"\end{tabular}"),
            *(rf"\par\smallskip{{\footnotesize {_latex(note)}\par}}" for note in self.notes),
        ]
        return "\n".join(lines) + "\n"


def _escaper(special: str, replace: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: re.sub(special, lambda found: replace(found[0]), printable(text))


_LATEX = {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"`": r"\textasciigrave{}", "-": "-{}"},  # which would otherwise form ligatures
}
_latex = _escaper(r"[\\~^<>|`&%$#_{}]|-(?=-)", lambda c: _LATEX.get(c, "\\" + c))
_markdown = _escaper(r"[\\`*_\[\]<>|&~$^@{}]", lambda c: "\\" + c)


def _latex_number(text: str) -> str:
    return re.sub(r"-(?=\d|inf)", "$-$", _latex(text))
