"""Small made-up stand-ins for every file that the manual's examples read, under the names that they use."""

import csv
import shutil

import nibabel
import numpy as np
from PIL import Image

from tests.support.cohort_samples import write_cohort
from tests.support.event_streams import write_recordings
from tests.support.graph_samples import bumpy_sheet, citation_data, write_linqs, write_obj
from tests.support.image_samples import stripes, write_class_folders, write_mnist
from tests.support.shape_samples import write_shape_classes


def write_users_files(folder):
    for write in (_graphs, _meshes, _images, _events, _scans):
        write(folder)
    return folder


def _table(path, header, rows):
    with path.open("w", newline="") as stream:
        csv.writer(stream, delimiter="\t" if path.suffix == ".tsv" else ",").writerows([header, *rows])


def _graphs(folder):
    x, labels, links = citation_data()
    cora = write_linqs(folder / "cora", x, labels, links)
    shutil.move(shutil.make_archive(cora, "gztar", cora), folder / "cora.tgz")
    nodes = [[f"n{i}", "abc"[label] if i % 4 else "", *x[i]] for i, label in enumerate(labels)]
    _table(folder / "nodes.csv", ["id", "label", *range(x.shape[1])], nodes)
    _table(folder / "links.csv", ["source", "target"], [[f"n{a}", f"n{b}"] for a, b in links])


def _meshes(folder):
    for pose in range(5):
        write_obj(folder / f"registrations/{pose}.obj", *bumpy_sheet(5, pose))
        vertices, faces = bumpy_sheet(5 + pose, pose)
        write_obj(folder / f"meshes/{pose}.obj", vertices, faces)
        np.savetxt(folder / f"meshes/{pose}.txt", np.arange(len(vertices)) * 4 // len(vertices), "%d")
    shutil.make_archive(folder / "MPI-FAUST", "zip", folder, "registrations")
    write_shape_classes(folder / "parts")
    write_obj(folder / "new_pose.obj", *bumpy_sheet(5, pose=9))


def _images(folder):
    write_mnist(folder / "mnist", stripes(3000), stripes(10, seed=1))
    write_class_folders(folder / "pets")
    shutil.copytree(folder / "pets", folder / "more_pets")
    Image.fromarray(stripes(1)[0][0]).save(folder / "new.jpg")


def _events(folder):
    write_recordings(folder / "recordings")
    shutil.copy(folder / "recordings/down/0.bin", folder / "new.bin")


def _scans(folder):
    (folder / "ADNI").mkdir()
    with write_cohort(folder / "ADNI").open(newline="") as stream:
        people = list(csv.DictReader(stream))[:24]
    adni, bids = [], []
    for number, person in enumerate(people):
        scan = (folder / "ADNI" / person["path"]).rename(folder / f"ADNI/002_S_{number:04}.nii")
        copy = folder / f"bids/sub-{number:02}/anat/sub-{number:02}_T1w.nii.gz"
        copy.parent.mkdir(parents=True)
        nibabel.load(scan).to_filename(copy)
        adni.append([scan.stem, person["dx"]])
        bids.append([f"sub-{number:02}", person["age"]])
    _table(folder / "adni.csv", ["Subject", "Group"], adni)
    _table(folder / "bids/participants.tsv", ["participant_id", "age"], bids)
    shutil.copy(copy, folder / "new.nii.gz")
