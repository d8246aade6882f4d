"""Times solvers side by side, and checks every answer with the benchmark's own test."""

import multiprocessing
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from typing import Any

SOLVED = "solved"
UNSOLVED = "unsolved"
#: Stopped in a race, because another peer was faster.
OUTRUN = "outrun"
#: The solver claimed an answer that fails the benchmark's test.
FAILED_TEST = "failed test"
#: The answer passes the test, but its objective is far from the reference.
WRONG_OBJECTIVE = "wrong objective"
#: Infeasible or unbounded when it is not, or solved when it is infeasible.
FALSE_VERDICT = "false verdict"

#: A run shorter than this many seconds is timed as the best of five.
SHORT_RUN = 0.1
#: Seconds past the time limit after which a child process is ended.
GRACE = 1.0


@dataclass(frozen=True)
class Answer:
    """What a solver returned."""

    value: Any
    #: The solver's own word, such as "solved" or "primal_infeasible".
    status: str = "solved"
    #: The time to count, where it is not the time of the call.
    seconds: float | None = None
    #: The peak memory over the data's size, the data included, where it was measured.
    memory: float | None = None


@dataclass(frozen=True)
class Solver:
    """One column of a table."""

    name: str
    #: `prepare(problem, tol, time_limit)` puts the data in the solver's own form, untimed, and
    #: returns the call to time: set-up and solve.
    prepare: Callable[[Any, float, float], Callable[[], Answer]]
    #: Runs once before any timing, to leave out imports and just-in-time compilation.
    warm_up: Callable[[], object] | None = None
    #: The factors on the tolerance that a peer tries in turn while its claim fails the test.
    tightenings: Sequence[float] = (1, 0.1, 0.01)


@dataclass(frozen=True)
class Table:
    """A set of problems, the solvers to time on them, and the test of their answers."""

    name: str
    title: str
    #: The problems by name, each built only when its turn comes.
    cases: Mapping[str, Callable[[], Any]]
    ours: Sequence[Solver]
    peers: Sequence[Solver]
    #: `judge(problem, answer, tol)` gives one of the outcomes above.
    judge: Callable[[Any, Answer, float], str]
    tol: float = 1e-6
    time_limit: float = 10.0
    #: The speed-ups to report, each against the fastest of the peers named. Empty means all.
    rivals: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The same table at a looser tolerance. A peer that ran out of time there is not run again.
    looser: str | None = None


@dataclass(frozen=True)
class Timing:
    """How one solver did on one problem."""

    outcome: str
    seconds: float
    memory: float | None = None


def time_case(
    table: Table, case: str, race: bool, looser: Mapping[str, Timing]
) -> dict[str, Timing]:
    """Time every solver of `table` on one problem, given what is known at a `looser` tolerance.

    In a `race`, a peer is stopped once another of the first group of rivals has solved the problem
    in half its time. The speed-ups are the same, but that peer's count of solved problems is not.
    """
    problem = table.cases[case]()
    timings = {solver.name: _in_child(table, solver, problem, table.tol) for solver in table.ours}
    rivals = next(iter(table.rivals.values()), [peer.name for peer in table.peers])
    to_beat = table.time_limit
    for peer in table.peers:
        known = looser.get(peer.name)
        if known and known.outcome == UNSOLVED and known.seconds >= table.time_limit:
            timings[peer.name] = known
            continue
        racing = race and peer.name in rivals
        limited = replace(table, time_limit=to_beat) if racing else table
        for factor in peer.tightenings:
            timing = _in_child(limited, peer, problem, table.tol * factor)
            if timing.outcome != FAILED_TEST:
                break
        if timing.outcome == UNSOLVED and limited.time_limit < table.time_limit:
            timing = replace(timing, outcome=OUTRUN)
        if racing and timing.outcome == SOLVED:
            to_beat = min(to_beat, max(2 * timing.seconds, SHORT_RUN))
        timings[peer.name] = timing
    return timings


def _in_child(table: Table, solver: Solver, problem: Any, tol: float) -> Timing:
    """Run one solver in a process of its own, because some overrun their time limit."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_measure, args=(table, solver, problem, tol, sender))
    child.start()
    sender.close()
    try:
        receiver.recv()  # Prepared.
        if receiver.poll(table.time_limit + GRACE):
            receiver.recv()  # Solved once; the repeats and the test are not on the clock.
            return receiver.recv()
    except EOFError:
        pass
    finally:
        child.kill()
        child.join()
    return Timing(UNSOLVED, table.time_limit)


def _measure(table: Table, solver: Solver, problem: Any, tol: float, pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    call = solver.prepare(problem, tol, table.time_limit)

    def timed() -> tuple[float, Answer]:
        start = time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - start
        return seconds if answer.seconds is None else answer.seconds, answer

    pipe.send(None)
    seconds, answer = timed()
    pipe.send(None)
    if seconds < SHORT_RUN:
        seconds = min(seconds, *(timed()[0] for _ in range(4)))
    outcome = table.judge(problem, answer, table.tol)
    late = outcome == SOLVED and seconds > table.time_limit
    pipe.send(Timing(UNSOLVED if late else outcome, seconds, answer.memory))
