"""The Jinja template of `report.html`. The page runs no script, and its policy lets it load nothing."""

TEMPLATE = """\
{% macro table(rows, last_is_total=false) %}
<div class="scroll"><table>
<thead><tr>{% for title in rows[0] %}<th scope="col">{{ title }}</th>{% endfor %}</tr></thead>
<tbody>
{% for row in rows[1:] %}
<tr{% if last_is_total and loop.last %} class="total"{% endif %}><th scope="row"><bdi>{{ row[0] }}</bdi></th>
{%- for cell in row[1:] %}<td>
{%- if cell is string %}<bdi>{{ cell }}</bdi>
{%- elif cell is mapping %}<span class="bar">
{%- for kind, count in cell.items() if count %}<i class="{{ kind }}" style="flex: {{ count }}"></i>{% endfor %}</span>
{%- else %}{{ cell[0] }}{% if cell[1] %} <small>({{ cell[1] }})</small>{% endif %}
{%- endif %}</td>{% endfor %}</tr>
{% endfor %}
</tbody></table></div>
{% endmacro %}
{% macro fields(pairs) %}
<dl>{% for label, text in pairs %}<dt><bdi>{{ label }}</bdi></dt><dd><bdi>{{ text }}</bdi></dd>
{% endfor %}</dl>
{% endmacro %}
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{{ title }}</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2024; background: white; max-width: 76rem; margin: 2rem auto;
  padding: 0 1.2rem; overflow-wrap: anywhere; print-color-adjust: exact }
h1 { font-size: 1.6rem; margin-bottom: .2rem }
h2 { font-size: 1.2rem; margin: 2.2rem 0 .5rem; border-bottom: 1px solid #cfd4da }
p { max-width: 52rem }
small, .aside, figcaption { color: #555d66 }
.note { background: #fff5d9; padding: .4rem .7rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #e8ebee }
tr > :first-child { text-align: left; padding-left: 0; max-width: 22rem; overflow: hidden; text-overflow: ellipsis }
tbody th { font-weight: normal }
.total > * { font-weight: 600 }
.beside { display: flex; flex-wrap: wrap; gap: 1rem 3rem; align-items: start }
.cases { display: grid; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)); gap: 1.2rem }
dl { display: grid; grid-template-columns: fit-content(14rem) 1fr; gap: .2rem 1.2rem; margin: 0 0 1rem }
dt { color: #555d66 } dd { margin: 0 }
.card { flex: 1 1 28rem; max-width: 52rem } .card + figure img { max-height: 22rem }
figure { margin: 0; max-width: 100%; break-inside: avoid }
figcaption { font-size: .87rem; max-width: 36rem }
figcaption b { color: #1c2024 }
img { max-width: 100%; max-height: 46rem }
svg { width: 100%; max-height: 30rem; background: #181818; display: block; margin-bottom: .3rem }
svg text { font-size: 14px; fill: white; paint-order: stroke; stroke: black; stroke-width: 2.5px;
  stroke-linejoin: round }
svg line { stroke: var(--colour); stroke-width: 1.5 } svg circle { fill: var(--colour) }
svg .ring { fill: none; stroke: var(--colour); stroke-width: 1.5; filter: drop-shadow(0 0 1px black) }
@media (min-width: 40rem) { .wide { grid-column: span 2 } }
.bar { display: flex; width: 8rem; height: .8rem } .bar i, .key { background: var(--colour) }
.key { display: inline-block; width: .7rem; height: .7rem; margin: 0 .25rem 0 0 }
.L-TP { --colour: #1fb38a } .TN { --colour: #9ad0f0 } .M-TP { --colour: #f0603c }
.FP { --colour: #d98ad0 } .FN { --colour: #f2c230 }
</style>
</head>
<body>
<h1>{{ title }}</h1>
<p>{{ summary }}</p>
<p class="aside">Ranges are {{ level }} % confidence intervals, from {{ resamples }} bootstrap samples of the patients.
They show how the choice of test patients moves a figure, and not how another training would.</p>
{% for note in notes %}<p class="note">{{ note }}</p>
{% endfor %}
{% if overall %}
<h2>Landmarks</h2>
<div class="beside">
{{ table(overall) }}
{% if curve %}<figure><img src="{{ curve }}" alt="The cumulative error curve">
<figcaption>The share of present landmarks found within each distance, with its interval. A missed landmark is never
within one. Dashed: the radius.</figcaption></figure>{% endif %}
</div>

<h2>Each landmark</h2>
<p>{% for kind, meaning in kinds.items() %}<span class="key {{ kind }}"></span>{{ kind }}: {{ meaning }}.&emsp;
{% endfor %}</p>
{{ table(landmarks, true) }}

<h2>The worst cases</h2>
<p class="aside">By the number of wrong landmarks, then by the largest error. Rings are annotated, and dots predicted.
{% if is_volume %}Each volume is cut twice through the middle of its landmarks, and points are projected onto the cuts.
{% endif %}These pictures and names make this page as confidential as the data set.</p>
<div class="cases">
{% for case in worst %}
<figure{% if case.width > 0.9 * case.height %} class="wide"{% endif %}>
<svg viewBox="0 0 {{ case.width }} {{ case.height }}" role="img" aria-label="{{ case.name }}">
<image href="{{ case.picture }}" width="{{ case.width }}" height="{{ case.height }}"/>
{% for mark in case.marks %}<g class="{{ mark.kind }}"><title>{{ mark.tooltip }}</title>
{%- if mark.ring and mark.dot %}
<line x1="{{ mark.ring[0] }}" y1="{{ mark.ring[1] }}" x2="{{ mark.dot[0] }}" y2="{{ mark.dot[1] }}"/>{% endif %}
{%- if mark.ring %}<circle class="ring" cx="{{ mark.ring[0] }}" cy="{{ mark.ring[1] }}" r="6"/>{% endif %}
{%- if mark.dot %}<circle cx="{{ mark.dot[0] }}" cy="{{ mark.dot[1] }}" r="3"/>{% endif %}
{%- if mark.label %}{% set x, y = mark.dot or mark.ring %}{% set left = x > 0.7 * case.width %}
<text x="{{ x }}" y="{{ y }}" dx="{{ -10 if left else 10 }}" dy="4" text-anchor="{{ 'end' if left else 'start' }}">
{{- mark.label }}</text>{% endif %}</g>
{% endfor %}</svg>
<figcaption><b><bdi>{{ case.name }}</bdi></b><br>{{ case.caption }}</figcaption></figure>
{% endfor %}
</div>
{% endif %}
{% if overlaps %}
<h2>Segmentation</h2>
<p class="aside">Means over structures. One that was missed or invented has a Dice of 0 and no distances.</p>
{% for rows in overlaps %}{{ table(rows) }}<br>{% endfor %}
<h3>The lowest Dice</h3>
{{ table(worst_overlaps) }}
{% endif %}
{% for noun, card, picture in cards %}
<h2>The {{ noun }}'s card</h2>
<p class="aside">{% if is_crossval %}Of the first fold's {{ noun }}. {% endif %}
Any accuracy here was measured before this study.</p>
<div class="beside"><div class="card">
{{ fields(card.rows()) }}
{% if card.definitions %}<h3>Definitions</h3>
{{ fields(card.definitions.items()) }}{% endif %}
</div>{% if picture %}<figure><img src="{{ picture }}" alt="The author's reference picture"></figure>{% endif %}</div>
{% endfor %}
{% if graph %}
<h2>The learned graph</h2>
<div class="beside">
<figure><img src="{{ graph }}" alt="The learned graph over the mean shape">
{% if is_first_of_several %}<figcaption>The model of the first fold.</figcaption>{% endif %}</figure>
{{ table(potentials) }}
</div>
{% endif %}
<p class="aside"><br>Written by LandmarkCRF, which is research software and not a medical device.
The JSON and CSV files beside this page hold the same figures.</p>
</body>
</html>
"""
