"""The script that `mesh_vtk` runs. It reads a pickled request at a time, and answers with arrays or an error.

It imports nothing of tf_spline, so that it starts without TensorFlow.
"""

import os
import pickle
import re
import resource
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules import vtkFiltersCore, vtkFiltersGeometry, vtkIOLegacy, vtkIOXML
from vtkmodules.util.numpy_support import vtk_to_numpy

_LOG_PREFIX = re.compile(r"^.*?(?:ERR|WARN)\| *(?:vtk\w+ \(\w+\): *)?|\x1b\[\d*m")


def serve() -> None:
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    while requests.peek():
        path, memory = pickle.load(requests)
        _limit_memory(memory)
        try:
            answer: Any = _arrays(_read(path))
        except Exception as error:
            answer = str(error) or "it needs more memory than a file of its size should"
        pickle.dump(answer, answers)
        answers.flush()


def _limit_memory(extra_bytes: int) -> None:
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    soft = in_use + extra_bytes
    resource.setrlimit(
        resource.RLIMIT_AS, (soft if hard == resource.RLIM_INFINITY else min(soft, hard), hard)
    )


def _read(path: Path) -> Any:
    if path.suffix.lower() == ".vtk":
        reader: Any = vtkIOLegacy.vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Normals", "ColorScalars", "TCoords", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
    elif path.suffix.lower() == ".vtp":
        reader = vtkIOXML.vtkXMLPolyDataReader()
    else:
        reader = vtkIOXML.vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(path))
    _update(reader)
    data = reader.GetOutputDataObject(0)
    if data is None or not (data.IsA("vtkPolyData") or data.IsA("vtkUnstructuredGrid")):
        raise ValueError("it holds neither polygonal data nor an unstructured grid")
    if data.GetNumberOfPoints() == 0:
        raise ValueError("it has no vertices")
    for cells in [data.GetPolys(), data.GetStrips()] if data.IsA("vtkPolyData") else [data.GetCells()]:
        if cells is not None:
            _check_cells(cells, data.GetNumberOfPoints())
    return data


def _update(algorithm: Any) -> None:
    """Runs a reader or a filter. VTK reports damage only by printing it."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
        algorithm.Update()
        log.seek(0)
        if message := log.read(1000).strip():
            raise ValueError(_LOG_PREFIX.sub("", message.splitlines()[0]))


def _check_cells(cells: Any, num_points: int) -> None:
    corners = vtk_to_numpy(cells.GetConnectivityArray())
    if not cells.IsValid():
        raise ValueError("the sizes of its cells do not add up")
    if len(corners) and not 0 <= corners.min() <= corners.max() < num_points:
        raise ValueError(f"its cells use the points {corners.min()} to {corners.max()}, of {num_points}")


def _arrays(data: Any) -> tuple[Any, ...]:
    """Returns the points, the polygons' sizes and corners, and the properties of points and of polygons."""
    if data.IsA("vtkPolyData") and not data.GetNumberOfStrips():
        sizes, corners = _polygons(data)
        cells = data.GetNumberOfVerts() + data.GetNumberOfLines() + np.arange(len(sizes))
    else:
        sizes, corners, cells = _surface(data)
    cell_properties = _properties(data.GetCellData(), data.GetNumberOfCells())
    return (
        vtk_to_numpy(data.GetPoints().GetData()),
        sizes,
        corners,
        _properties(data.GetPointData(), data.GetNumberOfPoints()),
        {name: values[cells] for name, values in cell_properties.items()},
    )


def _polygons(data: Any) -> tuple[np.ndarray, np.ndarray]:
    polygons = data.GetPolys()
    return np.diff(vtk_to_numpy(polygons.GetOffsetsArray())), vtk_to_numpy(polygons.GetConnectivityArray())


def _surface(data: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the 2-D cells and the 3-D ones' boundary, numbered as in the file, and their cell ids."""
    grid = vtkFiltersCore.vtkAppendFilter()
    grid.AddInputData(data)
    surface = vtkFiltersGeometry.vtkDataSetSurfaceFilter()
    surface.SetInputConnection(grid.GetOutputPort())
    surface.SetNonlinearSubdivisionLevel(0)
    surface.SetOriginalPointIdsName("file point")
    surface.SetOriginalCellIdsName("file cell")
    surface.PassThroughPointIdsOn()
    surface.PassThroughCellIdsOn()
    _update(surface)
    output = surface.GetOutput()
    sizes, corners = _polygons(output)
    if not len(sizes):
        return sizes, corners, np.zeros(0, int)
    points = vtk_to_numpy(output.GetPointData().GetArray("file point"))
    cells = vtk_to_numpy(output.GetCellData().GetArray("file cell"))[-len(sizes) :]
    order, corner_order = (np.argsort(keys, kind="stable") for keys in (cells, np.repeat(cells, sizes)))
    return sizes[order], points[corners[corner_order]], cells[order]


def _properties(attributes: Any, count: int) -> dict[str, np.ndarray]:
    properties = {}
    for number in range(attributes.GetNumberOfArrays()):
        array = attributes.GetArray(number)
        if array is None or array.IsA("vtkBitArray"):  # Text, or packed bits.
            continue
        name, values = attributes.GetArrayName(number) or f"array_{number}", vtk_to_numpy(array)
        if len(values) != count:
            raise ValueError(f"its array {name!r} has {len(values)} rows instead of {count}")
        if array is attributes.GetNormals():
            name = "normals"
        elif values.dtype == np.uint8 and values.shape[1:] in ((3,), (4,)) and "colors" not in properties:
            name = "colors"
        properties[name] = values
    return properties


if __name__ == "__main__":
    serve()
