"""MPI, through mpi4py."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._extras import needs


def mpi_world() -> Any:
    """Start MPI, and return the communicator of all ranks."""
    with needs("mpi"):
        from mpi4py import MPI
    return MPI.COMM_WORLD


@contextmanager
def together(comm: Any) -> Iterator[None]:
    """Raise on every rank if the block raises on any, so that none is left waiting."""
    if comm is None:
        yield
        return
    if not hasattr(comm, "allgather"):
        raise TypeError(f"comm must be an mpi4py communicator, not {type(comm).__name__}")
    try:
        yield
    except Exception as error:
        comm.allgather(str(error))
        raise
    for rank, message in enumerate(comm.allgather(None)):
        if message is not None:
            raise ValueError(f"rank {rank} failed: {message}")
