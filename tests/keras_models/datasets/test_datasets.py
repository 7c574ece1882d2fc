import io
import os
import pickle
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from keras_models.datasets.cora import read_cora
from keras_models.datasets.digits import ink_graph
from keras_models.datasets.files import data_files
from keras_models.datasets.meshes import read_registered_meshes, split_meshes
from keras_models.recipes.cora import split_nodes
from tests.support import graph_samples
from tests.support.graph_samples import bumpy_sheet, citation_data, write_linqs, write_obj

X, LABELS, CITATIONS = citation_data()


def write_planetoid(folder, **options):
    return graph_samples.write_planetoid(folder, X, LABELS, CITATIONS, **options)


def assert_is_the_citation_graph(graph):
    np.testing.assert_array_equal(graph.x, X)
    np.testing.assert_array_equal(graph.node_labels, LABELS)
    assert sorted(map(tuple, graph.edges.tolist())) == sorted({*CITATIONS, *((b, a) for a, b in CITATIONS)})


@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
@pytest.mark.parametrize("write", [write_planetoid, lambda folder: write_linqs(folder, X, LABELS, CITATIONS)])
def test_cora_reads_alike_from_every_form(tmp_path, write, packing):
    path = write(tmp_path / "cora")
    if packing:
        path = shutil.make_archive(tmp_path / "download", packing, tmp_path, "cora")
    assert_is_the_citation_graph(read_cora(path)[0])


@pytest.mark.parametrize("separator", ["  ", ",", ";"])
def test_linqs_files_may_be_resaved(tmp_path, separator):
    for file in list(write_linqs(tmp_path, X, LABELS, CITATIONS).iterdir()):
        text = file.read_text().replace("\t", separator).replace("\n", "\r\n\r\n")
        file.rename(file.with_name(file.name.upper())).write_text(text, "utf-8-sig")
    graph, classes = read_cora(tmp_path)
    assert_is_the_citation_graph(graph)
    assert classes == ["Case_Based", "Neural_Networks", "Theory"]


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("cora.cites", "1000 5", "Line 181 of .*cora.cites .* '1000 5'"),
        ("cora.content", "5 0 1", "Line 91 of .*cora.content has 3 values, not 14"),
        ("cora.content", "1000" + " 0" * 12 + " Theory", "repeats the paper 1000"),
        ("cora.content", "5" + " x" * 12 + " Theory", "not a number"),
    ],
)
def test_a_bad_linqs_line_is_named(tmp_path, name, line, message):
    with (write_linqs(tmp_path, X, LABELS, CITATIONS) / name).open("a") as file:
        file.write(line)
    with pytest.raises(ValueError, match=message):
        read_cora(tmp_path)


def test_any_planetoid_set_reads_and_cora_comes_first(tmp_path):
    graph, _ = read_cora(write_planetoid(tmp_path, name="citeseer", absent=[70, 89]))
    assert np.flatnonzero(~graph.mask).tolist() == [70, 89] and not graph.x[~graph.mask].any()
    np.testing.assert_array_equal(graph.x[graph.mask], X[graph.mask])
    np.testing.assert_array_equal(graph.node_labels[graph.mask], LABELS[graph.mask])
    assert sorted(np.concatenate(split_nodes(graph, seed=0))) == np.flatnonzero(graph.mask).tolist()
    with pytest.raises(ValueError, match="several sets: citeseer, pubmed"):
        read_cora(write_planetoid(tmp_path, name="pubmed"))
    assert_is_the_citation_graph(read_cora(write_planetoid(tmp_path))[0])


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (write_planetoid(tmp_path / "cora") / "ind.cora.graph").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(ValueError, match=r"ind\.cora\.graph: it asks for \w+\.mkdir"):
        read_cora(tmp_path)
    assert not (tmp_path / "made").exists()


def test_damaged_planetoid_files_are_named(tmp_path):
    folder = write_planetoid(tmp_path / "cora")
    (folder / "ind.cora.test.index").write_text("60\n" * 30)
    with pytest.raises(ValueError, match="each of the 90 nodes once"):
        read_cora(folder)
    (folder / "ind.cora.tx").write_bytes((folder / "ind.cora.tx").read_bytes()[:100])
    with pytest.raises(ValueError, match=r"Cannot read .*ind\.cora\.tx"):
        read_cora(folder)
    (folder / "ind.cora.ty").unlink()
    with pytest.raises(ValueError, match=r"one file named ind\.cora\.ty, but has 0"):
        read_cora(folder)


def test_archives_cannot_write_outside_their_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    for member in (tarfile.TarInfo("../escaped"), tarfile.TarInfo(str(tmp_path / "escaped")), link):
        with tarfile.open(tmp_path / "a.tar", "w") as tar:
            tar.addfile(member, io.BytesIO())
            tar.addfile(tarfile.TarInfo("link/escaped"), io.BytesIO())
        with pytest.raises(ValueError, match=r"Cannot unpack .*outside"), data_files(tmp_path / "a.tar"):
            pass
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("../escaped", "")
    with data_files(tmp_path / "a.zip") as [file]:
        assert file.parent.parent == tmp_path
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tar", "a.zip"]


@pytest.mark.parametrize("packing", ["gztar", "xztar", "zip"])
def test_a_cut_download_is_refused(tmp_path, packing):
    archive = Path(shutil.make_archive(tmp_path / "download", packing, write_planetoid(tmp_path / "cora")))
    content = archive.read_bytes()
    for length in (0, 30, len(content) // 2, len(content) - 5):
        archive.write_bytes(content[:length])
        with pytest.raises(ValueError, match=archive.name):
            read_cora(archive)


def test_meshes_come_in_name_order_without_stray_files(tmp_path):
    for pose, name in enumerate(["a.obj", "B.OBJ", "c.obj"]):
        write_obj(tmp_path / "training/registrations" / name, *bumpy_sheet(3, pose))
    write_obj(tmp_path / "training/scans/a.obj", *bumpy_sheet(4))
    for stray in ("._a.obj", "README.txt"):
        (tmp_path / "training/registrations" / stray).write_bytes(b"\0\5")
    meshes = read_registered_meshes(tmp_path)
    assert list(meshes) == ["a.obj", "B.OBJ", "c.obj"]
    np.testing.assert_allclose(meshes["c.obj"].graph.positions, bumpy_sheet(3, 2)[0], atol=1e-6)
    assert meshes["c.obj"].graph.node_labels.tolist() == list(range(9))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "0.obj",
            "v 0 0 0\n" * 3 + "f 1 2 3",
            r"0\.obj in .*meshes\.zip has 3 vertices, where others have 9",
        ),
        ("c.obj", "v 0 0 0", r"meshes\.zip/c\.obj has no faces"),
        ("c.off", "OFF\n3 1 0", r"meshes\.zip/c\.off: the header promises"),
        ("a.off", "", "the mesh a in 2 formats"),
        ("more/c.obj", "", "in one folder"),
    ],
)
def test_a_mesh_that_does_not_fit_is_named(tmp_path, name, content, message):
    write_obj(tmp_path / "sheet.obj", *bumpy_sheet(3))
    with zipfile.ZipFile(tmp_path / "meshes.zip", "w") as zipped:
        zipped.write(tmp_path / "sheet.obj", "a.obj")
        zipped.write(tmp_path / "sheet.obj", "b.obj")
        zipped.writestr(name, content)
    with pytest.raises(ValueError, match=message):
        read_registered_meshes(tmp_path / "meshes.zip")


@pytest.mark.parametrize(
    "resave",
    [lambda vertices: vertices, lambda vertices: vertices.round(5), lambda vertices: vertices / 1000 + 5e6],
    ids=["identical", "rounded", "moved-and-scaled"],
)
def test_no_test_mesh_is_a_copy_of_a_training_mesh(tmp_path, resave):
    vertices, faces = bumpy_sheet(9)
    for name in ("a", "b"):
        write_obj(tmp_path / f"{name}.obj", vertices, faces)
    write_obj(tmp_path / "c.obj", *bumpy_sheet(9, pose=1))
    write_obj(tmp_path / "d.obj", vertices + 0.01 * (np.arange(81) == 1)[:, None], faces)
    assert list(map(list, split_meshes(read_registered_meshes(tmp_path)))) == [[0, 1, 2], [], [3], []]
    write_obj(tmp_path / "d.obj", resave(vertices), faces)
    with pytest.raises(ValueError, match=r"d\.obj is a copy of a\.obj"):
        split_meshes(read_registered_meshes(tmp_path))


def test_ink_graph():
    image = np.zeros((28, 28))
    image[0:2, 0:2] = image[0:2, 5] = image[20:22, 20:22] = 1
    graph = ink_graph(image, label=3)
    assert graph.positions.tolist() == [[0.5, 0.5], [0.5, 5], [20.5, 20.5]]
    assert (graph.x.tolist(), graph.edges.tolist()) == ([[1], [0.5], [1]], [[0, 1], [1, 0]])


def test_both_forms_of_the_real_cora_are_one_graph(data_folder):
    def fingerprint(archive):
        graph, classes = read_cora(data_folder / "cora" / archive)
        assert (graph.x.shape, graph.num_edges, len(classes)) == ((2708, 1433), 2 * 5278, 7)
        # The two forms number nodes and classes differently.
        class_sizes = np.bincount(graph.node_labels)[graph.node_labels]
        nodes = np.stack([graph.x.sum(axis=1), class_sizes], axis=1)
        return sorted(nodes[graph.edges].reshape(-1, 4).tolist())

    assert fingerprint("planetoid/cora.tar.gz") == fingerprint("linqs/cora.tgz")


def test_a_surveyed_mesh_keeps_its_edges(tmp_path):
    vertices, faces = bumpy_sheet(4)
    write_obj(tmp_path / "0.obj", vertices / 10 + 5e6, faces)
    positions = read_registered_meshes(tmp_path)["0.obj"].graph.positions
    np.testing.assert_allclose(positions - positions[0], (vertices - vertices[0]) / 10, atol=1e-6)
