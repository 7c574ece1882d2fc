"""Validates a scan's header before nibabel opens it, since nibabel allocates the declared sizes."""

import math
from pathlib import Path
from typing import Any

import nibabel
from nibabel.filename_parser import splitext_addext
from nibabel.freesurfer.mghformat import MGHHeader
from nibabel.openers import ImageOpener

from tf_spline.io import bounded

_MAX_VOXELS = 2**30
_MAX_OTHER_BYTES = 64 << 20  # Headers, extensions and footers.
_MAX_SIDECAR_BYTES = 128 << 10  # An affine takes a few hundred, and a .mat file may be compressed.
_EXTENSION_FLAG_BYTES = 4


def format_suffix(path: str | Path) -> str:
    """The suffix in lower case and without compression, such as ".nii" for "SCAN.NII.GZ"."""
    return splitext_addext(path)[1].lower()


def checked_header(path: Path) -> Any:
    """Returns the header as stored, after checking that the file or pair holds one complete 3-D volume."""
    header_file = image_file = str(path)
    if format_suffix(path) in nibabel.AnalyzeImage.valid_exts:
        files = nibabel.Spm99AnalyzeImage.filespec_to_file_map(path)
        header_file, image_file, sidecar = (str(files[part].filename) for part in ("header", "image", "mat"))
        _length(header_file, _MAX_OTHER_BYTES)
        if Path(sidecar).is_file() and not isinstance(_header(header_file), nibabel.Nifti1Header):
            _length(sidecar, _MAX_SIDECAR_BYTES)
    header = _header(header_file)
    shape, dtype = tuple(map(int, header.get_data_shape())), header.get_data_dtype()
    size = " x ".join(map(str, shape))
    if min(shape, default=0) < 1 or math.prod(shape[:3]) > _MAX_VOXELS:
        raise ValueError(f"its header claims an absurd size, {size} voxels; the limit is 2^30")
    if len(shape) < 3:
        raise ValueError(f"it is a {len(shape)}-D image of {size} pixels, not a 3-D volume")
    if math.prod(shape[3:]) > 1:
        raise ValueError(f"it is a {len(shape)}-D series of {size} voxels, not one 3-D volume")
    if dtype.kind not in "iuf":
        raise ValueError(f"its voxels are not real numbers, but {dtype}")
    voxel_bytes = math.prod(shape) * dtype.itemsize
    is_single = header_file == image_file
    offset = data_offset(header, is_single)
    needed = offset + voxel_bytes
    length = _length(image_file, voxel_bytes + _MAX_OTHER_BYTES)
    if length < needed:
        raise ValueError(f"the file is truncated: {size} voxels need {needed:,} bytes, but it has {length:,}")
    if offset != header.get_data_offset() and length > needed:  # The surplus may be an extension.
        raise ValueError(
            f"its vox_offset is {header.get_data_offset()}, and it has {length - needed:,} bytes more than "
            "its header and voxels need, so the start of the voxels is unknown"
        )
    return header


def data_offset(header: Any, is_single: bool) -> int:
    """Where the voxels start. In a .nii file, an offset inside the header means the end of the header."""
    if isinstance(header, MGHHeader):
        return header.get_data_offset()
    stored = float(header["vox_offset"])
    if not math.isfinite(stored) or (stored < 0 and not is_single):
        raise ValueError(f"its vox_offset is {stored:g}, which is not a valid file offset")
    return max(int(stored), header.sizeof_hdr + _EXTENSION_FLAG_BYTES if is_single else 0)


def _header(filename: str) -> Any:
    with ImageOpener(filename) as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    if format_suffix(filename) in nibabel.MGHImage.valid_exts:
        if len(start) >= MGHHeader.template_dtype.itemsize:
            return MGHHeader(start, check=False)
    else:
        for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header, nibabel.AnalyzeHeader):
            if kind.may_contain_header(start):
                return kind(start[: kind.sizeof_hdr], check=False)
    raise ValueError("its header is missing, truncated or of another format")


def _length(filename: str, limit: int) -> int:
    """Reading to the end also verifies a gzipped file's checksum, which nibabel does not."""
    with ImageOpener(filename) as file:
        length = sum(map(len, bounded.chunks(file, limit + 1)))
    if length > limit:
        raise ValueError(f"{Path(filename).name} holds more than {limit:,} bytes, the limit for this header")
    return length
