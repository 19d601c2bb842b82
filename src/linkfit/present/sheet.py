"""A titled table with facts above and notes below, as text and as HTML."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH = 99


def printable(text: str) -> str:
    """Users' names, with nothing in them that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


@dataclass(frozen=True, repr=False)
class Sheet:
    """Every string is plain text. The first cell of a row is its name."""

    title: str
    facts: Sequence[tuple[str, str]]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    statistics: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        notes = [line for note in self.notes for line in _wrapped("* ", note)]
        heading = [*_wrapped("", self.title), *_pairs(self.facts)]
        sections = heading, self._table(), _pairs(self.statistics), notes
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    __repr__ = __str__

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _table(self) -> list[str]:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        room = max(min(widths[0], WIDTH - sum(widths[1:]) - 2 * len(widths[1:])), 0)
        lines = []
        for name, *cells in rows:
            if len(name) > room:  # a long name stands whole, on a line of its own
                lines += _wrapped("", name)
                name = ""
            padded = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
            lines.append("  ".join([name.ljust(room), *padded]).rstrip())
        lines.insert(1, "-" * max(map(len, lines)))
        return lines

    def _repr_html_(self) -> str:
        escape = html.escape

        def pairs(items: Sequence[tuple[str, str]]) -> str:
            lines = (f"<b>{escape(key)}:</b> {escape(value)}" for key, value in items)
            return f"<p>{'<br>'.join(lines)}</p>" if items else ""

        def row(cells: Sequence[str], tag: str) -> str:
            name = f'<th style="text-align:left">{escape(cells[0])}</th>'
            rest = (f'<{tag} style="text-align:right">{escape(c)}</{tag}>' for c in cells[1:])
            return f"<tr>{name}{''.join(rest)}</tr>"

        body = "".join(row(cells, "td") for cells in self.rows)
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return (
            # The classes keep a notebook from reading dollar signs in names as mathematics.
            f'<div class="linkfit tex2jax_ignore mathjax_ignore"><h3>{escape(self.title)}</h3>'
            f'{pairs(self.facts)}<div style="overflow-x:auto"><table>'
            f"<thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table></div>"
            f"{pairs(self.statistics)}{f'<ul>{notes}</ul>' if notes else ''}</div>"
        )


def _wrapped(lead: str, text: str) -> list[str]:
    indent = " " * len(lead)
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def _pairs(items: Sequence[tuple[str, str]]) -> list[str]:
    width = max((len(key) for key, _ in items), default=0) + 2
    return [line for key, value in items for line in _wrapped(f"{key}:".ljust(width), value)]
