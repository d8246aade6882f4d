"""Runs commands under a real `mpiexec`, on this machine's shared memory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

WHEEL = [sys.executable, "-m", "splitsolve"]
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
ENVIRONMENT = os.environ | {"UCX_TLS": "sm,self", "FI_PROVIDER": "shm"}


def start(ranks, *command):
    launcher = [MPIEXEC, "-iface", "lo", "-n", str(ranks)] if ranks else []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*launcher, *map(str, command)], env=ENVIRONMENT, **pipes)


def run(ranks, *command):
    with start(ranks, *command) as process:
        try:
            return *process.communicate(timeout=100), process.returncode
        finally:
            process.terminate()
