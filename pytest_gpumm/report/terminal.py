"""The tables and the lists with which a run ends."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from .. import comparisons
from ..platforms import HOST_BASES
from ..records import Record, Run
from ..units import change, counted, in_one_unit, seconds, three_digits, times
from . import digest, labels, limits
from .answers import answers
from .sections import Section

WIDTH = 100
LONGEST_LABEL, LONGEST_NAME = 60, 100
MANY_SHAPES = 9  # With more than these, and more than kernels, the shapes go down the page.
RATE_FROM = 1 << 30  # The work from which FLOP/s say something.
LISTED = 10


def summary(run: Run, verbose: bool = False) -> Iterator[str]:
    tables: dict[str, list[Record]] = defaultdict(list)
    records = [r for r in run.records if not (run.tuning and r.facts.variant_of)]
    for record in records:
        tables[_title(record)].append(record)
    base = next(
        (name for name in HOST_BASES if any(name in r.figures.speedup for r in run.records)), ""
    )
    for title, shown in tables.items():
        if any(record.outcome != "skipped" for record in shown):
            yield from _table(title, shown, base)
    if any(record.samples for record in records):
        names = ", ".join(dict.fromkeys(filter(None, (r.figures.vendor for r in records))))
        vendors = f" ({_short(names)})" if names else ""
        over = f", speed-up over {base}" if base else ""
        yield f"Each cell: time, any rate, speed as a multiple of the vendor's{vendors}{over}."
        if names:
            yield "That multiple is from samples taken in turns, so it can differ from the times'."
        if any(record.facts.cache == "rotate" for record in records):
            yield "Rotated operands: each call gets other copies, which are not in the cache."
    if verbose:
        yield from limits.lines(run.records)
    yield from _transfers(run.records)
    yield from _lists(run, None if verbose else LISTED)
    yield from run.notes
    for section in answers(run, in_full=verbose):
        yield from _section(section)


def _section(section: Section) -> Iterator[str]:
    yield f"\n{_short(section.title, 300)}"
    for index, table in enumerate(section.tables):
        rows = [[_short(cell, LONGEST_NAME) for cell in row] for row in table]
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        yield from [""] * bool(index)
        for words, *figures in rows:
            yield "  ".join(["", words.ljust(first), *map(str.rjust, figures, others)])
    yield from (_short(remark, 300) for remark in section.remarks)


def _title(record: Record) -> str:
    return f"{labels.device(record.facts)}, {labels.problem(record.facts)}"


def _table(title: str, records: Sequence[Record], base: str) -> Iterator[str]:
    tests: dict[str, set[str]] = defaultdict(set)
    for record in records:
        tests[labels.kernel(record, brief=True)].add(record.facts.test)
    rows: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        label, test = labels.kernel(record, brief=True), record.facts.test.partition("::")[2]
        rows[f"{label} {test}" if len(tests[label]) > 1 else label].append(record)

    best = comparisons.best_variants(records)
    grid = {(row, record.facts.shape): record for row in rows for record in rows[row]}
    sizes = {record.facts.shape: record.size for record in records}
    cells: dict[tuple[str, str], str] = {}
    yield title
    if len(sizes) > max(MANY_SHAPES, len(rows)):
        for row in rows:
            column = {r.facts.shape: r for r in rows[row]}
            mean = comparisons.mean_vendor_ratio(rows[row])
            mark = "~" * any(r.figures.stand_in for r in rows[row])
            more = {"geometric mean": ["", "", f"{mark}{mean:.2f}x", ""]} if mean else {}
            cells |= {(key, row): cell for key, cell in _column(column, base, best, more).items()}
        yield from _grid([*sizes, "geometric mean"], [*rows], lambda *key: cells.get(key, ""))
    else:
        shapes = sorted(sizes, key=sizes.__getitem__)
        for shape in shapes:
            column = {row: grid[row, shape] for row in rows if (row, shape) in grid}
            cells |= {(key, shape): cell for key, cell in _column(column, base, best, {}).items()}
        yield from _grid([*rows], shapes, lambda *key: cells.get(key, ""))
    if best:
        yield "* the best variant of its file"


def _grid(
    rows: Sequence[str], columns: Sequence[str], cell: Callable[[str, str], str]
) -> Iterator[str]:
    """In bands of as many columns as fit."""
    first = max(len(_short(row)) for row in rows)
    widths = [max(len(_short(c, 35)), *(len(cell(r, c)) for r in rows)) + 1 for c in columns]
    bands: list[list[tuple[str, int]]] = [[]]
    for column, width in zip(columns, widths, strict=True):
        if bands[-1] and first + sum(taken for _, taken in bands[-1]) + width > WIDTH:
            bands.append([])
        bands[-1].append((column, width))
    for band in bands:
        yield " " * first + "".join(_short(column, 35).rjust(width) for column, width in band)
        for row in rows:
            if line := "".join(cell(row, column).rjust(width) for column, width in band).rstrip():
                yield _short(row).ljust(first) + line
        yield ""


def _short(text: str, most: int = LONGEST_LABEL) -> str:
    text = "".join(character if character.isprintable() else "?" for character in text)
    return text if len(text) <= most else "…" + text[1 - most :]


def _column(
    records: Mapping[str, Record], base: str, best: Collection[str], more: Mapping[str, list[str]]
) -> dict[str, str]:
    """Its cells, with their figures in line and each kind of figure in one unit."""
    timed = {key: record for key, record in records.items() if record.median}
    time, rate = in_one_unit(r.median for r in timed.values()), _rate_of(timed.values())
    figures = {
        key: [
            "*" * (r.id in best) + "!" * (r.outcome == "failed") + time(r.median or 0),
            rate(r),
            "~" * bool(r.figures.stand_in) + times(r.figures.vendor_ratio),
            times(r.figures.speedup.get(base)) if base else "",
        ]
        for key, r in timed.items()
    } | dict(more)
    widths = [max(map(len, parts)) for parts in zip(*figures.values(), strict=True)]
    cells = {key: f" {_word(record)}" for key, record in records.items()}
    for key, parts in figures.items():
        pairs = zip(parts, widths, strict=True)
        cells[key] = " " + "".join(f" {part:>{width}}" for part, width in pairs if width)
    return cells


def _rate_of(records: Collection[Record]) -> Callable[[Record], str]:
    """What writes the rates of a column. That of a small product would only be noise."""
    if not (tflops := [record.figures.tflops for record in records if record.figures.tflops]):
        return lambda r: f"{three_digits(r.figures.gbps)} GB/s" if r.figures.gbps else ""
    if all(round(record.work) < RATE_FROM for record in records):
        return lambda record: ""
    scale, unit = (1, "TF/s") if max(tflops) >= 1 else (1e3, "GF/s")
    return lambda record: f"{three_digits(scale * (record.figures.tflops or 0))} {unit}"


def _word(record: Record) -> str:
    word = {"passed": "right", "skipped": "skipped"}.get(record.outcome)
    return word or (record.cause or record.outcome).upper()


def _transfers(records: Sequence[Record]) -> Iterator[str]:
    tables: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for record in sorted(comparisons.quickest_round_trips(records), key=lambda r: r.size):
        for column, cell in _transfer_cells(record).items():
            tables[_title(record)][record.facts.shape, column] = cell
    for title, cells in tables.items():
        shapes, columns = (list(dict.fromkeys(keys)) for keys in zip(*cells, strict=True))
        yield f"\n{title}"
        yield "The quickest round trip, and its speed-up without and with the copies:"
        yield from _grid(shapes, columns, lambda *key, cells=cells: cells.get(key, ""))
    yield from digest.break_evens(records)


def _transfer_cells(record: Record) -> dict[str, str]:
    figures = record.figures
    steps = {"copy in": figures.copy_in, "kernel": record.median, "copy out": figures.copy_out}
    steps["round trip"] = figures.round_trip
    cells = {"": f" {_short(labels.kernel(record, brief=True), 24)}"}
    cells |= {name: f" {seconds(time or 0)}" for name, time in steps.items()}
    for base, ratio in figures.speedup_with_copies.items():
        cells[base] = f" {times(figures.speedup[base]):>7} {times(ratio):>7}"
    return cells


def _lists(run: Run, most: int | None) -> Iterator[str]:
    headings = {"slower": "Slower", "noisy": "Too noisy to judge", "faster": "Faster", "new": "New"}
    lists: dict[str, list[str]] = {heading: [] for heading in headings.values()}
    for against, changes in digest.changes(run).items():
        for record, verdict in changes:
            how = f"{change(verdict.change, verdict.low, verdict.high)} against"
            how = "nothing to compare in" if verdict.status == "new" else how
            if verdict.status in headings:
                lists[headings[verdict.status]].append(f"{labels.case(record)}: {how} {against}")
    lists |= {"Missing from this run": list(run.missing), "Deleted": list(run.deleted)}
    for heading, remarks in digest.remarks(run).items():
        lists[heading] = [labels.case(r) + (detail and f": {detail}") for r, detail in remarks]
    if judged := [r.verdict.status for r in run.records if r.verdict and r.verdict.status != "new"]:
        slower = judged.count("slower")
        yield f"The gate compared {counted(len(judged), 'case')} and found {slower} slower."
    for heading, lines in lists.items():
        if lines:
            yield f"{heading} ({len(lines)}):"
            yield from (f"  {_short(line, 300)}" for line in lines[:most])
            if most and len(lines) > most:
                yield f"  and {len(lines) - most} more; -v lists all"
