"""One self-contained HTML page of sections."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jinja2

from ritz.storage.display import readable, readable_facts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARK = '<meta name="generator" content="ritz">'


@dataclass(frozen=True)
class Exhibit:
    """A figure or a table, and what it shows."""

    name: str
    caption: str
    content: "Figure | list[dict[str, Any]]"


@dataclass
class Section:
    title: str
    subtitle: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    exhibits: list[Exhibit] = field(default_factory=list)
    error: str | None = None


def is_report(content: bytes) -> bool:
    return _MARK.encode() in content[:1000]


def render(title: str, sections: dict[str, str]) -> bytes:
    """A page of rendered sections, by their titles."""
    return _filled(_PAGE, title=title, sections=sections).encode(errors="replace")


def render_section(section: Section) -> str:
    if all(isinstance(exhibit.content, list) for exhibit in section.exhibits):
        return _filled(_SECTION, section=section)
    from ritz.pipeline.report.drawing import as_svg, styled

    with styled():
        return _filled(_SECTION, section=section, as_svg=as_svg)


def _filled(template: str, **values: Any) -> str:
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"facts": readable_facts, "readable": readable}
    return pages.from_string(template).render(values)


_PAGE = (
    f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n{_MARK}'
    + """
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title or sections | first }}: ritz report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2430; background: #f4f5f7; margin: 0 }
main { max-width: 1120px; margin: auto; padding: 16px 20px 40px }
h1 { font-size: 26px; margin: 12px 0 4px; overflow-wrap: anywhere }
h2 { font-size: 20px; margin: 0 0 12px; overflow-wrap: anywhere }
h2 small { font-weight: 400; font-size: 15px; color: #5f6b7a; margin-left: 8px }
nav a { color: #1f63a8; margin-right: 16px; text-decoration: none }
section { background: white; border: 1px solid #dfe3e8; border-radius: 8px; padding: 20px 24px;
          margin-top: 16px }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(140px, 1fr)); gap: 8px 16px;
     margin: 0 }
dl .long { grid-column: span 3 }
dt { font-size: 12px; color: #5f6b7a }
dd { margin: 0; overflow-wrap: anywhere }
figure { margin: 24px 0 0; overflow-x: auto }
h2 + figure { margin: 0 }
figcaption { color: #5f6b7a; margin-bottom: 8px }
figcaption b { color: #1d2430; margin-right: 6px }
svg { width: 100%; min-width: 640px; height: auto }
.rows { max-height: 420px; overflow-y: auto }
th { position: sticky; top: 0; background: white }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 3px 20px 3px 0; border-bottom: 1px solid #eceef1 }
th.number, td.number { text-align: right }
.error { background: #fdf0ef; color: #9c231c; padding: 10px 14px; border-radius: 6px }
</style>
<main>
{% if title %}
<h1>{{ title }}</h1>
<nav>
{% for one in sections %}<a href="#part-{{ loop.index }}">{{ one }}</a> {% endfor %}
</nav>
{% endif %}
{% for section in sections.values() %}
<section id="part-{{ loop.index }}">
{{ section | safe }}
</section>
{% endfor %}
</main>
</html>
"""
)

_SECTION = """\
<h2>{{ section.title }}<small>{{ section.subtitle }}</small></h2>
{% if section.error %}<p class="error">{{ section.error }}</p>{% endif %}
{% if section.facts %}
<dl>
{% for name, value in section.facts | facts %}
<div{% if value[24:] %} class="long"{% endif %}><dt>{{ name }}</dt><dd>{{ value }}</dd></div>
{% endfor %}
</dl>
{% endif %}
{% for exhibit in section.exhibits %}
<figure>
<figcaption><b>{{ exhibit.name | capitalize }}</b> {{ exhibit.caption }}</figcaption>
{% if exhibit.content is not sequence %}
{{ as_svg(exhibit.content) | safe }}
{% elif exhibit.content %}
<div class="rows"><table>
<tr>
{% for name, value in exhibit.content[0].items() %}
<th{% if value is number %} class="number"{% endif %}>{{ name }}</th>
{% endfor %}
</tr>
{% for row in exhibit.content %}
<tr>
{% for value in row.values() %}
<td{% if value is number %} class="number"{% endif %}>{{ value | readable }}</td>
{% endfor %}
</tr>
{% endfor %}
</table></div>
{% endif %}
</figure>
{% endfor %}
"""
