"""A dataset as text, and as HTML for notebooks. Nothing is read to make either."""

from html import escape

from bpmat._bpmat import Part
from bpmat._dataset.read import INDEX

_SECTIONS = ("X", "layers", "obs", "var", "obsm", "varm", "obsp", "varp", "uns", "raw")
# A join of many samples can have thousands of columns.
_MOST_SHOWN = 40


def _sections(root: Part) -> list[tuple[str, Part, list[tuple[str, Part]]]]:
    """Each top part that has something to show, with its members."""
    parts = dict(root.members())
    names = [*(name for name in _SECTIONS if name in parts), *(parts.keys() - _SECTIONS)]
    found = [(n, parts[n], [m for m in parts[n].members() if m[0] != INDEX]) for n in names]
    return [one for one in found if one[2] or one[1].kind not in ("map", "frame")]


def _rest(members: list[tuple[str, Part]]) -> list[str]:
    return [f"and {len(members) - _MOST_SHOWN} more"] if len(members) > _MOST_SHOWN else []


def text(title: str, root: Part) -> str:
    lines = [title]
    for name, part, members in _sections(root):
        shown = [repr(member) for member, _ in members[:_MOST_SHOWN]] + _rest(members)
        lines.append(f"    {name}: {', '.join(shown) or part}")
    return "\n".join(lines)


def html(title: str, root: Part) -> str:
    blocks = [f"<p><strong>{escape(title)}</strong></p>"]
    for name, part, members in _sections(root):
        if not members:
            blocks.append(f"<div><code>{escape(name)}</code>: {escape(str(part))}</div>")
            continue
        cells = [(escape(member), escape(str(inner))) for member, inner in members[:_MOST_SHOWN]]
        cells += [(more, "") for more in _rest(members)]
        rows = "".join(f"<tr><td><code>{a}</code></td><td>{b}</td></tr>" for a, b in cells)
        summary = f"<summary><code>{escape(name)}</code> ({len(members)})</summary>"
        blocks.append(f"<details>{summary}<table>{rows}</table></details>")
    return f"<div>{''.join(blocks)}</div>"
