"""A scan's affine from voxel indices to world coordinates.

nibabel gives every image an affine, and guesses if it must. A wrong guess mirrors the brain, which no later
step can notice, so this module accepts only what the file or the user states.
"""

import contextlib
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.openers import ImageOpener

_NIFTI_MILLIMETRES = {1: 1000.0, 3: 0.001}  # By unit code: metres and microns. The rest mean millimetres.
_SCANNER_SPACE = 1  # The sform code of scanner coordinates, which no registration has scaled.
_SIZE_TOLERANCE = 1.01  # For voxel sizes that were rounded.
_MAX_REGISTRATION_SCALE = 1.5  # Between a head and a template, along one axis.


def axis_codes(orientation: str) -> tuple[str, ...]:
    """Checks an orientation such as "LAS", and returns its letters in upper case."""
    codes = tuple(str(orientation).upper())
    if len(codes) != 3 or not all(set(pair) & set(codes) for pair in ("LR", "PA", "IS")):
        raise ValueError(
            f"orientation must be three letters such as LAS, one each of L/R, P/A, I/S, got {orientation!r}"
        )
    return codes


def world_affine(image: Any, codes: tuple[str, ...] | None) -> np.ndarray:
    """Returns the affine from voxel indices to RAS millimetres. `codes` fills in what the file leaves out."""
    header = _stored_header(image)
    stored = [affine for affine in _stored_affines(image, header) if _is_invertible(affine)]
    handedness = {np.linalg.det(affine) > 0 for affine in stored}
    if len(handedness) == 1:
        affine = stored[0]
    elif codes is None:
        cause = "its qform and sform have opposite handedness" if stored else "it stores no valid orientation"
        if not stored and "qform_code" in header and (header["pixdim"][1:4] < 0).any():
            cause += ": programs disagree on whether a negative pixdim flips its axis"
        raise ValueError(
            f"left and right cannot be told apart, since {cause}. "
            "State where the stored axes point, as in --orientation LAS or orientation='LAS'"
        )
    else:
        matching = [affine for affine in stored if nibabel.aff2axcodes(affine) == codes]
        affine = matching[0] if matching else _centred_affine(header, codes)
    unit = _NIFTI_MILLIMETRES.get(header["xyzt_units"] & 7, 1.0) if "xyzt_units" in header else 1.0
    return np.diag([unit, unit, unit, 1.0]) @ affine


def _stored_header(image: Any) -> Any:
    """The header's fields before nibabel's repairs, which invent a missing voxel size or MGZ orientation."""
    layout = image.header.structarr.dtype
    with ImageOpener(image.file_map.get("header", image.file_map["image"]).filename) as file:
        fields = np.frombuffer(file.read(layout.itemsize).ljust(layout.itemsize, b"\0"), layout)[0]
    return {name: fields[name] for name in layout.names}


def _stored_affines(image: Any, header: Any) -> list[np.ndarray]:
    """The affines that the file marks as valid, the preferred one first."""
    if isinstance(image, nibabel.MGHImage):
        return [image.affine] if header["goodRASFlag"] > 0 else []
    if isinstance(image, nibabel.Nifti1Pair):
        return _nifti_affines(image.header, header["pixdim"])
    # SPM writes a .mat file beside an Analyze pair. Its "mat" includes any flip; its older "M" does not.
    sidecar = Path(image.file_map["mat"].filename)
    if sidecar.is_file() and sidecar.stat().st_size:
        from scipy.io import whosmat

        with ImageOpener(str(sidecar)) as file:
            if any(name == "mat" for name, *_ in whosmat(file)):
                _check_voxel_size("SPM matrix", image.affine, header["pixdim"], may_be_registered=True)
                return [image.affine]
    return []


def _nifti_affines(repaired: Any, pixdim: np.ndarray) -> list[np.ndarray]:
    """The sform and the qform, where valid. `pixdim` is as stored, since nibabel's repairs drop its signs."""
    affines = []
    if code := repaired["sform_code"]:
        affines.append(repaired.get_sform())
        _check_voxel_size("sform", affines[0], pixdim, may_be_registered=code != _SCANNER_SPACE)
    if repaired["qform_code"] and (pixdim[1:4] > 0).all():
        signed = repaired.copy()
        signed["pixdim"][0] = -1 if pixdim[0] < 0 else 1  # qfac, of which only the sign counts.
        with contextlib.suppress(ValueError):  # Its quaternion is not a rotation.
            affines.append(signed.get_qform())
    return affines


def _check_voxel_size(name: str, affine: np.ndarray, pixdim: np.ndarray, may_be_registered: bool) -> None:
    """Rejects a matrix that contradicts `pixdim`, since either of them may be stale.

    A registration to a template does scale the voxels, but voxels of exactly 1 indicate a placeholder.
    """
    stated = np.abs(pixdim[1:4])
    if not (_is_invertible(affine) and (stated > 0).all()):
        return
    sizes = nibabel.affines.voxel_sizes(affine)
    is_registered = may_be_registered and not np.allclose(sizes, 1)
    limit = _MAX_REGISTRATION_SCALE if is_registered else _SIZE_TOLERANCE
    if (sizes > limit * stated).any() or (stated > limit * sizes).any():
        implied, declared = (" x ".join(f"{size:.4g}" for size in each) for each in (sizes, stated))
        raise ValueError(
            f"its {name} gives voxels of {implied}, but its pixdim gives {declared}. "
            "Correct whichever is wrong, or convert the scan again"
        )


def _is_invertible(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3], tol=1e-9) == 3)


def _centred_affine(header: Any, codes: tuple[str, ...]) -> np.ndarray:
    is_mgh = "delta" in header
    sizes = np.abs(header["delta"] if is_mgh else header["pixdim"][1:4])
    shape = header["dims"][:3] if is_mgh else header["dim"][1:4]
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"its header gives no valid voxel size, but {sizes.tolist()}")
    axes, signs = nibabel.orientations.axcodes2ornt(codes).T
    matrix = np.eye(3)[:, axes.astype(int)] * signs * sizes
    return nibabel.affines.from_matvec(matrix, -matrix @ (shape - 1) / 2)
