"""Stores a small run folder of every task, with its predictions, for all later releases to open.

    python -m tests.support.stored_runs [NAME]

This writes `tests/stored/NAME/runs.tar.xz`, by default named after the version. Run it for each release that
adds a task or changes what a run records. Never change or remove a stored archive.

The archive holds the runs, the made-up files that they were applied to, and `predictions.json`. The commands
are the real ones, but the networks have fewer channels.
"""

import contextlib
import functools
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import tf_spline
from keras_models import rfnn, shape_networks, splinecnn
from tests.support.cohort_samples import without_registration
from tests.support.commands import predict, run
from tests.support.graph_samples import citation_data
from tests.support.image_samples import stripes, write_pngs
from tests.support.stored_models import STORED
from tests.support.users_files import write_users_files

_MRI = "train mri --scans ADNI --voxel-size 8 --folds 2 --epochs 4 --cache cache"
COMMANDS = {
    "cora": "train cora --data cora.tgz --epochs 10",
    "nodes": "train nodes --nodes nodes.csv --edges links.csv --epochs 10",
    "correspondence": "train correspondence --data registrations --epochs 10",
    "robust": "train correspondence --recipe robust --data registrations --epochs 2 --points 64",
    "shapes": "train shapes --data parts --epochs 2 --points 64",
    "segmentation": "train segmentation --data meshes --epochs 2 --points 64",
    "superpixels": "train superpixels --data mnist --train-size 256 --epochs 8 --cache cache",
    "grid": "train grid --data mnist --train-size 1000 --epochs 4",
    "mnist": "train mnist --data mnist --train-size 100 --epochs 2",
    "images": "train images --data pets --width 0.04 --image-size 32 --epochs 20",
    "events": "train events --data recordings --epochs 8",
    "mri_classes": f"{_MRI} --table adni.csv --label Group",
    "mri_number": f"{_MRI} --table bids/participants.tsv --label age --scans bids --mirror",
    "demo": "demo --epochs 2",
}
_PICTURES = ["0.png", "1.png", "wide.jpg", "clear.png"]
FILES = {
    "cora": ["graph.npz"],
    "nodes": ["graph"],
    **{name: ["new_pose.obj"] for name in ("correspondence", "robust", "shapes", "segmentation")},
    "events": ["new.bin"],
    "mri_classes": ["new.nii.gz"],
    "mri_number": ["new.nii.gz"],
    **dict.fromkeys(["superpixels", "grid", "mnist", "images", "demo/digit_graphs", "demo/rfnn"], _PICTURES),
}


@contextlib.contextmanager
def narrow_networks():
    def narrow(layer):
        return lambda filters, *arguments, **options: layer(min(filters, 4), *arguments, **options)

    hidden, image_block = splinecnn._hidden, splinecnn._image_block
    on_shapes = {
        name: functools.partial(getattr(shape_networks, name), filters=(4, 4))
        for name in ("shape_classifier", "shape_segmenter")
    }
    with (
        mock.patch.object(splinecnn, "SplineConv", narrow(splinecnn.SplineConv)),
        mock.patch.object(splinecnn, "_hidden", lambda x, _, *others: hidden(x, 16, *others)),
        mock.patch.object(splinecnn, "_image_block", lambda x, _, pool: image_block(x, 4, pool)),
        mock.patch.object(rfnn, "StructuredConv2D", narrow(rfnn.StructuredConv2D)),
        mock.patch.multiple(shape_networks, **on_shapes),
    ):
        yield


def write_inputs(folder):
    x, _, links = citation_data()
    np.savez(folder / "graph.npz", x=x, edges=tf_spline.data.undirected_edges(links))
    pixels, _ = stripes(6, seed=2)
    write_pngs(folder, pixels[:2])
    Image.fromarray(np.dstack(pixels[2:5])).resize((50, 30)).save(folder / "wide.jpg")
    Image.fromarray(np.dstack(pixels[2:])).save(folder / "clear.png")
    for name in ("new_pose.obj", "new.bin", "new.nii.gz"):
        shutil.copy(name, folder)
    (folder / "graph").mkdir()
    for name in ("nodes.csv", "links.csv"):
        shutil.copy(name, folder / "graph")


def store(archive):
    assert not archive.exists()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), without_registration():
        write_users_files(Path())
        with narrow_networks():
            for name, command in COMMANDS.items():
                assert run(*command.split(), "--out", f"stored/{name}") == 0
        write_inputs(Path("stored"))
        with contextlib.chdir("stored"):
            tables = {name: predict(name, *files) for name, files in FILES.items()}
            Path("predictions.json").write_text(json.dumps(tables))
        shutil.move(shutil.make_archive("runs", "xztar", "stored"), archive)


if __name__ == "__main__":
    store((STORED / (sys.argv[1] if sys.argv[1:] else tf_spline.__version__) / "runs.tar.xz").resolve())
