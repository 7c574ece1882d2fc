"""Reads a scan of any supported format as a validated array and its affine."""

import os
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError

from tf_spline.extras import needs_extra
from tf_spline.io.volume_header import checked_header, data_offset, format_suffix
from tf_spline.io.volume_orientation import axis_codes, world_affine

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".mgz", ".mgh", ".hdr", ".img", ".hdr.gz", ".img.gz")
"""The file name suffixes that `read_volume` accepts, in either letter case."""


def read_volume(
    path: str | os.PathLike, orientation: str | None = None, reorder: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Reads a 3-D scan from a NIfTI-1, NIfTI-2, MGZ or Analyze file, with its axes in RAS order.

    Axes are swapped and flipped to the closest right, anterior, superior (RAS) order. Nothing is
    interpolated: the affine of an oblique scan stays oblique. Files may be gzipped, and have any byte order,
    scale factor or unit of length. Trailing axes of length 1 are dropped, and non-finite voxels become 0.

    Inconsistent headers are read as follows:

    - A `vox_offset` inside a `.nii` file's header, such as 0, means that the voxels follow the header. It is
      then an error if the file has surplus bytes.
    - The voxel size of an sform or SPM matrix must be within 1% of `pixdim`. Outside scanner space, it may
      differ by a factor of up to 1.5, as after a registration, unless it is exactly 1, as in a placeholder.
    - A negative `pixdim[0]` of any magnitude means a left-handed qform.
    - A negative voxel size invalidates the qform, since programs disagree on whether it flips the axis.

    Example:

    >>> import nibabel
    >>> path = Path(tempfile.mkdtemp()) / "scan.nii.gz"
    >>> stored = np.arange(3, dtype=np.int16).reshape(3, 1, 1)
    >>> nibabel.save(nibabel.Nifti1Image(stored, np.diag([-2, 2, 2, 1])), path)  # From right to left.
    >>> array, affine = tf_spline.io.read_volume(path)
    >>> array.ravel().tolist(), affine[0].tolist()
    ([2.0, 1.0, 0.0], [2.0, 0.0, 0.0, -4.0])

    Args:
        path: the file, or either file of a pair. Its suffix, in either letter case, selects the format.
        orientation: where the stored axes point, as in "LAS" for left, anterior and superior. It is used
            only if the file stores none, so one value can serve a cohort of mixed formats.
        reorder: `False` keeps the axes as they are stored.

    Returns:
        `array [X, Y, Z]` as float32, with the file's scale factor applied, and `affine [4, 4]`, which takes
        voxel indices to RAS coordinates in millimetres.

    Raises:
        ValueError: naming the file, if it is damaged or truncated; holds a 4-D series, complex or colour
            voxels, or more than 2^30 voxels; states two voxel sizes; or has no known orientation.
    """
    path = Path(path)
    codes = None if orientation is None else axis_codes(orientation)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    try:
        image = _load(path)
        affine = world_affine(image, codes)
        with np.errstate(over="ignore", invalid="ignore"):
            array = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
        if reorder:
            moves = nibabel.io_orientation(affine)
            affine = affine @ nibabel.orientations.inv_ornt_aff(moves, array.shape)
            array = nibabel.apply_orientation(array, moves)
    except ImportError:
        raise
    except EOFError:
        raise ValueError(f"Cannot read {path}: the file is truncated") from None
    except (ValueError, OSError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
    except Exception as error:  # nibabel, zlib and SciPy raise many types with no common base.
        raise ValueError(f"Cannot read {path}: the file is damaged ({error!r})") from error
    return np.ascontiguousarray(np.where(np.isfinite(array), array, np.float32(0))), affine


def _load(path: Path) -> Any:
    if not path.name.lower().endswith(VOLUME_SUFFIXES):
        raise ValueError(f"a scan's name must end in one of {', '.join(VOLUME_SUFFIXES)}")
    header = checked_header(path)
    if format_suffix(path) in nibabel.Nifti1Image.valid_exts and isinstance(header, nibabel.Nifti1Header):
        offset = data_offset(header, is_single=True)
        if offset > header.get_data_offset():  # nibabel would read the header as voxels, or refuse it.
            header.set_data_offset(offset)
            kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
            voxels = ArrayProxy(str(path), header, mmap=False)
            return kind(voxels, None, header, file_map=kind.filespec_to_file_map(path))
    try:
        with needs_extra("mri"):  # SciPy reads the .mat file that SPM writes beside an Analyze pair.
            image = nibabel.load(path, mmap=False)
    except ImageFileError as error:
        raise ValueError(f"its header is missing, truncated or of another format ({error})") from None
    if not isinstance(image, nibabel.AnalyzeImage | nibabel.MGHImage):  # NIfTI counts as Analyze.
        raise ValueError(f"it holds a {type(image).__name__}, not a volume")
    return image
