"""Legacy and XML VTK files, through VTK.

VTK's readers trust their input, and a damaged file can crash them. So they run in a subprocess with limited
memory, which is kept for the next file and ends with this process.
"""

import atexit
import contextlib
import functools
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from tf_spline.extras import needs_extra
from tf_spline.io.mesh_elements import Lists, Polygons
from tf_spline.storage import expansion_limit

_BASE_MEMORY = 256 << 20
_lock = threading.Lock()


def read_vtk(path: Path) -> Polygons:
    with needs_extra("mesh"):
        import vtkmodules  # noqa: F401

    with _lock:
        answer = _ask((path.absolute(), _BASE_MEMORY + expansion_limit(path.stat().st_size)))
    if isinstance(answer, str):
        raise ValueError(f"it is not a readable VTK file: {answer}")
    vertices, sizes, corners, vertex_properties, face_properties = answer
    return Polygons(vertices, Lists(sizes, corners), vertex_properties, face_properties)


def _ask(request: tuple[Path, int]) -> Any:
    if _worker(os.getpid()).poll() is not None:  # It was killed while idle.
        _worker.cache_clear()
    worker = _worker(os.getpid())
    try:
        worker.stdin.write(pickle.dumps(request))
        worker.stdin.flush()
        return pickle.load(worker.stdout)
    except BaseException as error:  # Also after Ctrl-C, or this answer would be taken for the next file's.
        _worker.cache_clear()
        _stop(worker)
        if isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError):
            return "VTK crashed on it, so its counts or cells are probably wrong"
        raise


@functools.cache
def _worker(parent_id: int) -> Any:
    """Cached by process id, so that a forked process starts its own."""
    worker = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("vtk_worker.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C in a terminal is not meant for it.
    )
    atexit.register(_stop, worker)
    return worker


def _stop(worker: subprocess.Popen) -> None:
    with contextlib.suppress(BrokenPipeError), worker:  # Closes the pipes, and waits.
        worker.kill()
