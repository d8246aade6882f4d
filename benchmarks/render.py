"""Prints timings as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean

from harness import FAILED_TEST, FALSE_VERDICT, OUTRUN, SOLVED, WRONG_OBJECTIVE, Table, Timing

Results = Mapping[str, Mapping[str, Timing]]

#: A table with more problems than this prints only its summary, unless asked.
LISTED_CASES = 30


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def cell(timing: Timing) -> str:
    """Return the milliseconds of a solved problem, or else the outcome."""
    if timing.outcome != SOLVED:
        return timing.outcome
    milliseconds = 1e3 * timing.seconds
    return f"{milliseconds:.3g}" if milliseconds < 100 else f"{milliseconds:.0f}"


def _speed_up(timings: Mapping[str, Timing], ours: str, peers: Sequence[str]) -> float | None:
    solved = [timings[peer].seconds for peer in peers if timings[peer].outcome == SOLVED]
    both = solved and timings[ours].outcome == SOLVED
    return min(solved) / timings[ours].seconds if both else None


def _cases(results: Results, names: list[str], peers: Sequence[str]) -> str:
    def row(case: str, timings: Mapping[str, Timing]) -> list[str]:
        ratio = _speed_up(timings, names[0], peers)
        return [case, *(cell(timings[name]) for name in names), f"{ratio:.2f}x" if ratio else ""]

    return markdown(["Problem (ms)", *names, "Speed-up"], (row(*item) for item in results.items()))


def _outcomes(results: Results, names: list[str]) -> str:
    def counts(outcome: str) -> list[int]:
        return [sum(case[name].outcome == outcome for case in results.values()) for name in names]

    outcomes = (SOLVED, OUTRUN, FAILED_TEST, WRONG_OBJECTIVE, FALSE_VERDICT)
    rows = ([o, *counts(o)] for o in outcomes if o == SOLVED or any(counts(o)))
    return markdown([f"Of {len(results)}", *names], rows)


def _memory(results: Results, names: list[str]) -> str:
    def row(case: str, timings: Mapping[str, Timing]) -> list[str]:
        return [case, *(f"{timings[n].memory:.1f}x" if timings[n].memory else "" for n in names)]

    return markdown(["Peak memory over the data", *names], (row(*r) for r in results.items()))


def _comparison(results: Results, ours: str, label: str, peers: Sequence[str]) -> list[object]:
    ratios = {case: _speed_up(timings, ours, peers) for case, timings in results.items()}
    both = {case: ratio for case, ratio in ratios.items() if ratio}
    if not both:
        return [ours, label, "", 0, ""]
    worst = min(both, key=both.__getitem__)
    mean = geometric_mean(both.values())
    return [ours, label, f"{mean:.2f}x", len(both), f"{both[worst]:.2f}x ({worst})"]


def render(table: Table, results: Results, every_case: bool) -> str:
    """Return the section of one table: its problems, its outcomes and its speed-ups."""
    names = [solver.name for solver in (*table.ours, *table.peers)]
    rivals = table.rivals or {"best peer": [peer.name for peer in table.peers]}
    comparisons = (
        _comparison(results, ours.name, *rival) for ours in table.ours for rival in rivals.items()
    )
    parts = [
        f"### {table.title}\n",
        _outcomes(results, names),
        markdown(["Solver", "Against", "Speed-up", "Both solve", "Worst case"], comparisons),
    ]
    if every_case or len(results) <= LISTED_CASES:
        parts.insert(1, _cases(results, names, next(iter(rivals.values()))))
    if any(timing.memory for timings in results.values() for timing in timings.values()):
        parts.append(_memory(results, names))
    return "\n".join(parts)
