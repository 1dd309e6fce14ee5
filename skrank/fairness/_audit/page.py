"""An audit for a terminal, for a notebook, and as a page of its own."""

from base64 import b64encode
from datetime import date
from html import escape
from importlib.metadata import version
from typing import Any

import pandas as pd

from skrank.fairness._audit.anonymity import NOTE, without_people
from skrank.fairness._audit.charts import Chart, draw_charts
from skrank.fairness._audit.verdicts import MET, NOT_MET, UNCLEAR
from skrank.fairness._audit.wording import Section, facts, headlines, plain, sections

_VERDICT_CLASSES = {MET: "met", NOT_MET: "missed", UNCLEAR: "unclear"}
_WORDY = {
    "Attribute",
    "Group",
    "Reason",
    "Measure",
    "Column",
    "Varied",
    "Group that it tells apart",
}

# These go wherever the tables go, so they set no colour that a dark notebook would hide.
_TABLE_STYLE = """
.skrank-audit .table { overflow-x: auto; }
.skrank-audit table { border-collapse: collapse; margin: 0.8em 0; font-size: 0.88em;
  font-variant-numeric: tabular-nums; }
.skrank-audit caption { text-align: left; font-weight: 600; white-space: nowrap; }
.skrank-audit th, .skrank-audit td { padding: 0.35em 0.7em; text-align: right;
  border-bottom: 1px solid #8884; vertical-align: top; }
.skrank-audit th { border-bottom: 2px solid #888; vertical-align: bottom; }
.skrank-audit td { white-space: nowrap; }
.skrank-audit .words { text-align: left; white-space: normal; overflow-wrap: break-word;
  max-width: 24em; }
.skrank-audit .ends { opacity: 0.7; font-size: 0.9em; }
.skrank-audit .met { background: #dcf2e3; color: #14532d; }
.skrank-audit .missed { background: #fde2e0; color: #8a1c14; }
.skrank-audit .unclear { background: #fdf0cd; color: #694a00; }
.skrank-audit td.met, .skrank-audit td.missed, .skrank-audit td.unclear { font-weight: 600;
  text-align: left; white-space: normal; }
"""
_PAGE_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2127; background: white; max-width: 64em;
  margin: 2em auto; padding: 0 1em; print-color-adjust: exact; }
h1 { margin-bottom: 0; } h2 { margin: 1.8em 0 0.2em; font-size: 1.25em; break-after: avoid; }
h1, p, li { overflow-wrap: break-word; }
.note { color: #525a64; margin: 0.2em 0; max-width: 52em; break-after: avoid; }
.outcome { padding: 0.2em 1em; margin: 1em 0; border-radius: 6px; border: 1px solid #8884; }
img { display: block; max-width: 100%; margin: 0.8em 0; }
tr, img, .sign { break-inside: avoid; }
.sign { display: flex; gap: 2em; margin-top: 4em; }
.sign span { flex: 1; border-top: 1px solid; }
@media print { body { font-size: 11px; margin: 0; }
  .skrank-audit td { white-space: normal; } }
"""


def as_text(report: Any) -> str:
    lines = headlines(report) + facts(report)
    for section in sections(report):
        lines += ["", section.title]
        for caption, table in section.tables:
            # Reasons go under the table, so that it fits a terminal.
            narrow = table.drop(columns="Reason", errors="ignore")
            lines += [f"{caption}:"] * bool(caption) + narrow.to_string(index=False).split("\n")
            for row in table.itertuples() if "Reason" in table else ():
                lines += [f"  {row.Attribute}, {row.Measure.lower()}: {row.Reason}"]
        lines += [f"  {line}" for line in section.lines]
    return "\n".join(lines)


def as_fragment(report: Any) -> str:
    return f"<style>{_TABLE_STYLE}</style>{_body(report, {}, 'h4')}"


def as_page(report: Any, title: str, show_people: bool) -> str:
    report, note = (report, "") if show_people else (without_people(report), NOTE)
    title, body = escape(plain(title)), _body(report, draw_charts(report), "h2")
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>{_PAGE_STYLE}{_TABLE_STYLE}</style></head>
<body><h1>{title}</h1>
<p class="note">Written on {date.today()} by skrank {version("skrank")}. {note}</p>
{body}
<h2>Sign-off</h2>
<p class="note">These findings describe one fitted model on the audited rows, which should be rows
that it was not trained on. The intervals cover the chance in drawing those rows. They do not cover
biased labels, retraining, or a change in the population.</p>
<div class="sign"><span>Reviewer</span><span>Decision</span><span>Date</span></div>
</body></html>
"""


def _body(report: Any, charts: dict[str, list[Chart]], heading: str) -> str:
    has_failed = report.defect or NOT_MET in set(report.verdicts.get("verdict", ()))
    tone = "missed" if has_failed else {True: "met", False: "unclear", None: ""}[report.passed]
    outcome = "".join(f"<p><b>{escape(line)}</b></p>" for line in headlines(report))
    parts = [f'<div class="outcome {tone}">{outcome}</div>', _list(facts(report))]
    parts += [_section(each, charts.get(each.key, []), heading) for each in sections(report)]
    # The other classes stop a notebook from typesetting text between two dollar signs.
    return '<div class="skrank-audit tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"


def _section(section: Section, charts: list[Chart], heading: str) -> str:
    parts = [f'<{heading}>{section.title}</{heading}><p class="note">{escape(section.note)}</p>']
    parts += [_table(caption, table) for caption, table in section.tables]
    parts += [_list(section.lines)] * bool(section.lines)
    parts += [
        f'<img alt="{escape(chart.description)}" '
        f'src="data:image/svg+xml;base64,{b64encode(chart.svg).decode()}">'
        for chart in charts
    ]
    return "\n".join(parts)


def _list(lines: list[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>"


def _table(caption: str, table: pd.DataFrame) -> str:
    head = "".join(
        f'<th class="{"words" * (name in _WORDY or name == "Verdict")}">{escape(name)}</th>'
        for name in table
    )
    rows = "".join(f"<tr>{''.join(map(_cell, table, row))}</tr>\n" for row in table.to_numpy())
    return (
        f'<div class="table"><table><caption>{escape(caption)}</caption>'
        f"<thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>"
    )


def _cell(column: str, text: str) -> str:
    if column in _WORDY or column == "Verdict":
        style = "words" if column in _WORDY else _VERDICT_CLASSES[text]
        return f'<td class="{style}">{escape(text)}</td>'
    value, bracket, ends = escape(text).partition(" [")
    interval = f' <span class="ends">[{ends}</span>' if bracket else ""
    return f"<td>{value}{interval}</td>"
