"""Figures as SVG charts. They have classes and no colours, so the stylesheet makes them light or dark."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import leather
from markupsafe import Markup

from threadline_gateway.console.figures import Figures
from threadline_gateway.console.wording import count, duration, money

WIDTH, HEIGHT = 400, 200
MAX_GRID_LINES = 5

_LEFT_TO_THE_STYLESHEET = ("fill", "stroke", "stroke-width", "font-family", "font-size")


class Series(NamedTuple):
    name: str
    colour: str
    """A class."""
    values: Sequence[float | None]


class Chart(NamedTuple):
    title: str
    series: Sequence[Series]
    svg: Markup | None
    """None if there is nothing to show."""


def charts_of(figures: Figures) -> list[Chart]:
    def series(field: str, name: str, colour: str) -> Series:
        return Series(name, colour, [getattr(bucket, field) for bucket in figures.buckets])

    runs = [series("completed", "completed", "good"), series("failed", "failed", "bad")]
    runs.append(series("cancelled", "cancelled", "faint"))
    latency = [series("p50", "p50", "first"), series("p95", "p95", "second")]
    tokens = [series("input_tokens", "input", "first"), series("output_tokens", "output", "second")]
    rates = [100 * each.failed / each.ended if each.ended else None for each in figures.buckets]
    return [
        _chart(figures, "Runs", runs, count, _short, least=4),
        _chart(figures, "Errors", [Series("share of runs", "bad", rates)], "{:.1f}%".format, "{:g}%".format),
        _chart(figures, "Latency", latency, duration, _brief_duration, is_stacked=False, least=0.004),
        _chart(figures, "Tokens", tokens, count, _short, least=4),
        _chart(figures, "Cost", [series("cost", "US dollars", "first")], money, lambda cost: f"${_short(cost)}"),
    ]


def _short(number: float) -> str:
    size, suffix = next((each for each in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if number >= each[0]), (1, ""))
    return f"{number / size:.7f}".rstrip("0").rstrip(".") + suffix if number < 1e12 else f"{number:.2g}"


def _brief_duration(seconds: float) -> str:
    return duration(seconds).replace(".0 ", " ") if seconds else "0"


def _chart(
    figures: Figures,
    title: str,
    series: Sequence[Series],
    say: Callable[[Any], str],
    mark: Callable[[float], str],
    *,
    is_stacked: bool = True,
    least: float = 0.0001,
) -> Chart:
    period, columns = figures.period, list(zip(*(each.values for each in series), strict=True))
    tops = [(sum if is_stacked else max)([max(value or 0, 0) for value in column]) for column in columns]
    if not any(tops):
        return Chart(title, series, None)
    ticks = _ticks(max(*tops, least), is_time=not is_stacked)
    times = [datetime.fromtimestamp(figures.since + n * period.bucket_seconds, UTC) for n in range(period.buckets)]
    tips = [
        "\n".join([f"From {time:%d %b, %H:%M} UTC", *(f"{each.name}: {say(each.values[n] or 0)}" for each in series)])
        if any(value is not None for value in columns[n])
        else f"From {time:%d %b, %H:%M} UTC"
        for n, time in enumerate(times)
    ]
    chart = leather.Chart()
    chart.set_x_scale(_Exact(period.buckets))
    chart.set_y_scale(_Exact(ticks[-1]))
    places = [period.buckets * n / (len(period.marks) - 1) for n in range(len(period.marks))]
    chart.add_x_axis(places, lambda value, index, count: period.marks[index])
    chart.add_y_axis(ticks, lambda value, index, count: mark(value))
    chart.add_series(leather.Series(list(enumerate(tops))), _Marks(series, tips, is_stacked))
    group = chart.to_svg_group(WIDTH, HEIGHT)
    group.remove(group[0])  # Its background.
    for element in group.iter():
        for name in _LEFT_TO_THE_STYLESHEET:
            element.attrib.pop(name, None)
    label = f"{title} in the last {period.label}. The highest is {say(max(tops))}."
    svg = ET.Element("svg", {"viewBox": f"14 10 {WIDTH - 18} {HEIGHT - 26}", "role": "img", "aria-label": label})
    svg.append(group)
    return Chart(title, series, Markup(ET.tostring(svg, encoding="unicode")))


def _ticks(top: float, *, is_time: bool) -> list[float]:
    """Round values from 0 to at least `top`."""
    least = top / (MAX_GRID_LINES - 1)
    unit = next((size for size in (86400, 3600, 60) if is_time and least > size / 2), 1)
    power = unit * 10.0 ** math.floor(math.log10(least / unit))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return [step * n for n in range(math.ceil(round(top / step, 9)) + 1)]


class _Exact(leather.Scale):  # type: ignore[misc]
    """From 0 to `top`, which the library's own scale would round up."""

    def __init__(self, top: float) -> None:
        self._top = top

    def contains(self, value: float) -> bool:
        return True

    def project(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * value / self._top, 1)


class _Marks(leather.Shape):  # type: ignore[misc]
    """Stacked columns or lines, under a strip for each bucket that gives its values on hover."""

    def __init__(self, series: Sequence[Series], tips: Sequence[str], is_stacked: bool) -> None:
        self._series = series
        self._tips = tips
        self._is_stacked = is_stacked

    def validate_series(self, series: object) -> None:
        """It draws its own, and the chart's only says how high they reach."""

    def to_svg(self, width: float, height: float, across: _Exact, up: _Exact, *_: object) -> ET.Element:
        group, slot = ET.Element("g"), width / len(self._tips)
        floors = [0.0] * len(self._tips)

        def add(tag: str, colour: str, **attributes: float | str) -> ET.Element:
            written = {name: value if isinstance(value, str) else f"{value:.1f}" for name, value in attributes.items()}
            return ET.SubElement(group, tag, {"class": colour, **written})

        for _name, colour, values in self._series:
            line = ""
            for n, value in enumerate(values):
                if value is None:
                    continue
                x, y = across.project(n + 0.5, 0, width), up.project(floors[n] + max(value, 0), height, 0)
                if not self._is_stacked:
                    line += f"{'L' if n and values[n - 1] is not None else 'M'}{x} {y}"
                    add("circle", f"mark {colour}", cx=x, cy=y, r=2.2)
                elif value > 0:
                    tall = max(up.project(floors[n], height, 0) - y, 1)
                    add("rect", f"mark {colour}", x=x - slot * 0.36, y=y, width=slot * 0.72, height=tall, rx=1)
                    floors[n] += value
            if line:
                add("path", f"line {colour}", d=line)
        for n, tip in enumerate(self._tips):
            ET.SubElement(add("rect", "strip", x=n * slot, y=0, width=slot, height=height), "title").text = tip
        return group
