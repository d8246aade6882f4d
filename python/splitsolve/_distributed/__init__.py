"""Problems whose data is spread over threads, a Dask cluster or MPI ranks."""

from .problems import consensus, exchange, sharing
from .ranks import mpi_world as mpi_world

__all__ = ["consensus", "exchange", "sharing"]
