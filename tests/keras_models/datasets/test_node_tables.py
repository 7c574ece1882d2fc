"""A graph in two tables: finding the columns, and naming what is wrong."""

import numpy as np
import pytest

from keras_models.datasets.node_tables import Schema, read_graph

NODES = "id,age,kind,label\n7,30.5,Red,x\nNA,,blue,\nAnn,41,red ,y\n"
EDGES = "source,target\n7,NA\nAnn,7\n"


@pytest.fixture
def read(tmp_path):
    def read(nodes=NODES, edges=EDGES, **options):
        (tmp_path / "nodes.csv").write_text(nodes)
        (tmp_path / "edges.csv").write_text(edges)
        return read_graph([tmp_path], Schema(**options))

    return read


@pytest.mark.parametrize(
    ("nodes", "edges", "options"),
    [
        (NODES, EDGES, {}),
        ("My nodes\n\n" + NODES.replace(",", ";").replace(".", ","), EDGES.replace(",", "\t"), {}),
        (NODES.replace("id", "Node ID").replace("label", "CLASS"), "To,From\nNA,7\n7,Ann", {}),
        (NODES.replace("id", "paper"), "citing,cited\n7,NA\nAnn,7", {}),
        (NODES, ",citing,cited\n0,7,NA\n1,Ann,7", {}),
        (f"```csv\n{NODES}```\n", "```\n7,NA\nAnn,7\n```", {}),
        ("id,age,kind,label,set\n7,30.5,red,x,train\nNA,,blue,,test\nAnn,41,red,y,train", EDGES, {}),
        (NODES, "7 NA\nAnn  7 \n", {}),
        (NODES, "from to\n7 NA\nAnn 7", {}),
        (NODES, "# An edge list\n7,NA\nAnn,7", {}),
        (NODES, "Source,Target,Id\n7.0,na,0\nann,7,1", {}),
        (",age,user_id,kind,y\n0,30.5,7,red,x\n1,?,NA,blue,unknown\n2,41,Ann,red,y", EDGES, {}),
        ("id,age,kind,label,card_id\n7,30.5,red,x,1\nNA,,blue,,5\nAnn,41,red,y,3", EDGES, {}),
        (NODES.replace(",,", ",-999,"), EDGES, {"missing": ["-999"]}),
        (
            "age,kind,who,dx,z\n30.5,red,7,x,1\n,blue,NA,,1\n41,red,Ann,y,1",
            "b,a\nNA,7\n7,Ann",
            {"id": "who", "label": "dx", "source": "a", "target": "b", "ignore": ["z"]},
        ),
    ],
)
def test_tables_as_people_write_them_give_the_same_graph(read, nodes, edges, options):
    data = read(nodes, edges, **options)
    assert list(data.ids) == ["7", "NA", "Ann"] and data.edges.tolist() == [[0, 1], [2, 0]]
    assert data.classes == ["x", "y"] and data.sides is None and data.edge_features == {}
    np.testing.assert_equal(data.labels, [0, np.nan, 1])
    np.testing.assert_equal(
        data.features, {"age": np.array([30.5, np.nan, 41]), "kind": ["red", "blue", "red"]}
    )


@pytest.mark.parametrize(
    ("nodes", "edges", "options", "message"),
    [
        (NODES + "7,1,red,x", EDGES, {}, "nodes.csv: Lines 2 and 5 have the duplicate id '7'"),
        (NODES + "Total,71.5,,", EDGES, {}, "nodes.csv: Line 5 seems to be a row of totals"),
        (NODES + "Source: our survey,,,", EDGES, {}, "Line 5 seems to be a note"),
        (NODES.replace("NA", "----\nNA"), EDGES, {}, "Line 3 seems to be a note"),
        (NODES + ",1,red,x", EDGES, {}, "nodes.csv: Line 5 has no id"),
        (NODES, EDGES + "7,Bob\n7,\n", {}, "edges.csv: Line 4: 2 of 4 edges .* of nodes.csv: 'Bob', ''"),
        (NODES + "ANN,1,red,x", EDGES + "7,ann", {}, "Line 4: .*'ann'"),
        (NODES.replace("label", "dx"), EDGES, {}, "The columns are: id, age, kind, dx.*--label"),
        (NODES + "8,old,red,x", EDGES, {}, "Line 5: age is 'old', not a number.*--categorical"),
        (NODES.replace(",,", ",-999,"), EDGES, {}, "Line 3: age is -999.*--missing -999"),
        (NODES.replace("kind", "age"), EDGES, {}, "Several columns are named 'age'"),
        (NODES, "id,a,b\n7,7,NA", {}, "--source and --target"),
        (NODES, "source\n7", {}, "No column is named 'target'"),
        ("id,label\n0,x\n1,y", "0,1\n1,0", {}, "may be a header or an edge"),
        ("id,label", EDGES, {}, "no ids below its header"),
        ("id,label\n7,-1\nNA,0\nAnn,1", EDGES, {}, "--missing -1.*--missing none"),
        ("id,y,set\n7,a,train\nNA,b,test\nAnn,a,later", EDGES, {}, "Line 4: set is 'later'"),
        (NODES, EDGES, {"ignore": ["agee"]}, "column named 'agee'"),
    ],
)
def test_a_bad_table_is_named_with_the_cause(read, nodes, edges, options, message):
    with pytest.raises(ValueError, match=message):
        read(nodes, edges, **options)


@pytest.mark.parametrize(
    ("title", "cells", "options", "classes"),
    [
        ("y", range(7), {}, range(7)),
        ("y", [-1, *range(7)], {}, range(7)),
        ("y", ["1.0", "2.0", "", "3.0"], {}, [1, 2, 3]),
        ("y", ["-", *range(7)], {}, range(7)),
        ("y", [-1, 1], {}, [-1, 1]),
        ("y", [-1, 0, 1], {"missing": []}, [-1, 0, 1]),
        ("y", [-1, 0, 1], {"missing": ["-1"]}, [0, 1]),
        ("label", range(40), {}, range(40)),
        ("class", range(10, 90, 10), {}, range(10, 90, 10)),
        ("y", range(40), {}, None),
        ("label", range(18, 30), {}, None),
        ("label", range(7), {"regression": True}, None),
    ],
)
def test_numbers_are_classes_if_they_count_up(read, title, cells, options, classes):
    rows = [f"{row},{cell}" for row, cell in enumerate([*cells] * 3)]
    data = read("\n".join([f"id,{title}", *rows]), "source,target\n0,1", **options)
    assert data.classes == (classes and list(map(str, classes)))
    assert np.isnan(data.labels).sum() == (3 * (len(cells) - len(classes)) if classes else 0)


@pytest.mark.parametrize(
    "nodes",
    [
        "id,y,part\n7,a,Train\nNA,b,val\nAnn,a,test\n8,,new",
        "id,y,train_mask,val_mask,test_mask\n7,a,True,0,no\nNA,b,False,1,no\nAnn,a,False,0,yes\n8,,False,0,no",
    ],
)
def test_a_split_is_found_and_is_no_feature(read, nodes):
    data = read(nodes)
    assert data.sides == ["train", "validation", "test", ""] and data.features == {}


def test_row_numbers_are_no_features_and_recurring_ids_are_categories(read):
    rows = [f"{row + 1},n{row},{row % 2},{row % 3},{row % 2}" for row in range(20)]
    data = read("\n".join(["nr,id,site_id,code,y", *rows]), "from,to,w\nn0,n1,0.5", categorical=["code"])
    assert {title: len(set(values)) for title, values in data.features.items()} == {"site_id": 2, "code": 3}
    assert all(isinstance(values, list) for values in data.features.values())
    np.testing.assert_equal(data.edge_features, {"w": [0.5]})


def test_an_isolated_node_without_values_is_no_note(read):
    assert read(NODES + "Bob").ids[-1] == "Bob"
    assert read(NODES.replace("Ann", "Ann Lee") + "Bob Day", "7,Ann Lee").ids[-1] == "Bob Day"
