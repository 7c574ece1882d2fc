import openpyxl
import pytest

from keras_models.cohort.table import read_cohort

CLEAN = "subject,age,group,path\n007,38.5,CN,a.nii\n07,71.25,AD,b.nii\n7,60,CN,c.nii\n"
AGES = [("007", "a.nii", 38.5), ("07", "b.nii", 71.25), ("7", "c.nii", 60)]


@pytest.fixture
def read(tmp_path):
    """Reads a table, beside empty scans a to f and under `scans` those of `files`."""

    def read(content, label="age", files=(), name="table.csv", **options):
        for file in [*(f"{letter}.nii" for letter in "abcdef"), *(f"scans/{file}" for file in files)]:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cohort(tmp_path / name, label, scans=tmp_path / "scans" if files else None, **options)

    return read


def contents(cohort):
    return [(record.person, record.scan.name, record.label) for record in cohort.records]


def with_labels(*labels, separator=","):
    rows = [("subject", "age", "path"), *((x, y, f"{x}.nii") for x, y in zip("abcdef", labels, strict=False))]
    return "\n".join(map(separator.join, rows))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("8.5", "8,5").replace("1.25", "1,25"),
        CLEAN.replace("38.5", '"38,5"'),
        CLEAN.replace(",", "\t"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Études de l'hôpital\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("subject,age", "SUBJECT,Age"),
        CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Age,,,\nExported on 1 May; by site, then by age\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("path", "T1 file").replace("a.nii", ".\\a.nii"),
        "subject,age,group,path\n7,60,CN,c.nii\n007,38.5,CN,a.nii\nsubject,age,group,path\n07,71.25,AD,b.nii",
    ],
)
def test_a_table_as_people_save_it_gives_the_same_cohort(read, content):
    cohort = read(content)
    assert contents(cohort) == AGES and cohort.classes is None and cohort.left_out == {}


def test_a_workbook_is_read_as_it_shows(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on age"])
    sheet = book.create_sheet("People")
    for row in (["Title"], [], ["ID", "Age", "Path"], [7, 38.5, "a.nii"], ["07", "71,25", "b.nii"]):
        sheet.append(row)
    sheet.append([7, 60, "c.nii"])
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "table.xlsx")
    assert contents(read(None, name="table.xlsx")) == AGES
    book.copy_worksheet(sheet)
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(ValueError, match="worksheets People, People Copy"):
        read(None, name="table.xlsx")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (bytes(range(256)) * 4, {}, "neither text nor"),
        (CLEAN, {"name": "table.xlsx"}, "not a complete .xlsx"),
        ("subject,age,path", {}, "no rows"),
        ("Title\n" + CLEAN, {"label": "sex"}, "No column is named 'sex'.* subject, age, group, path"),
        (CLEAN.replace("subject", "who"), {}, "--subject"),
        (CLEAN.replace("group", "age"), {}, "Several columns are named 'age'"),
        (CLEAN.replace("38.5", "38,5"), {}, "Line 2 has 5 cells"),
        (CLEAN.replace("38.5", '"38.5'), {}, "Line 2.*quote"),
        (CLEAN.replace("60", "89+"), {}, r"Line 4: age is '89\+', not a number"),
        (CLEAN.replace("60", "1e999"), {}, "Line 4.*not a number"),
        (with_labels('"1,234"', "900", "17"), {}, "Line 2: '1,234' may be 1234 or 1.234"),
        (with_labels("1.234", "900", "17", separator=";"), {}, "may be 1.234 or 1234"),
        (CLEAN.replace("c.nii", "z.nii"), {}, "Line 4: there is no scan at .*z.nii"),
        (CLEAN.replace("c.nii", "a.nii"), {}, "Lines 2 and 4.* different subjects"),
        ("ID,age,t1,mask\n1,2,a.nii,b.nii", {}, "t1, mask all hold scans"),
        ("ID,age\n1,2", {}, "--scans"),
        (CLEAN, {"label": "group", "classes": ["CN", "MCI"]}, "class MCI. The labels are: CN, AD"),
        (CLEAN, {"label": "group", "regression": True}, "Line 2: group is 'CN', not a number"),
        (CLEAN, {"split": "group"}, "Line 2: group is 'CN', not train or test"),
        (with_labels("n/a", ""), {}, "No row is usable. Left out 2 rows with no label"),
    ],
)
def test_a_bad_table_is_named_with_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=rf"table\.\w+: .*{message}"):
        read(content, **options)


@pytest.mark.parametrize(
    ("cells", "options", "classes", "labels"),
    [
        (["AD", "cn", "CN ", "Cn", "cn"], {}, ["cn", "AD"], ["AD", "cn", "cn", "cn", "cn"]),
        (["+", "-", "None"], {}, ["-", "None", "+"], ["+", "-", "None"]),
        (["1", "0", "1.0", "-"], {}, ["0", "1"], ["1", "0", "1"]),
        (["0", "0,5", "1", "0", "0,5", "1"], {}, ["0", "0.5", "1"], ["0", "0.5", "1", "0", "0.5", "1"]),
        (["0", "0,5", "1"], {"classes": ["0.5", "0"]}, ["0.5", "0"], ["0", "0.5"]),
        (["0", "1", "0", "1"], {"regression": True}, None, [0, 1, 0, 1]),
        (["1.234", "1.234,5", "-2"], {}, None, [1234, 1234.5, -2]),
        (["1,234", "2,500", "3"], {}, None, [1.234, 2.5, 3]),
    ],
)
def test_labels_are_classes_or_numbers(read, cells, options, classes, labels):
    cohort = read(with_labels(*cells, separator=";"), **options)
    assert cohort.classes == classes and [record.label for record in cohort.records] == labels


def test_rows_left_out_are_counted_by_reason(read):
    rows = ["1,CN,a.nii,train", "2,ad,b.nii,Test", "3,MCI,c.nii,train", "4,n/a,d.nii,train", "5,CN,,train"]
    rows += [",CN,e.nii,train", "1,CN,a.nii,train", "6,AD,f.nii,val", "7,MCI,gone.nii,test"]
    cohort = read("\n".join(["ID,dx,path,set", *rows]), "dx", classes=["CN", "AD"], split="set")
    assert contents(cohort) == [("1", "a.nii", "CN"), ("2", "b.nii", "AD")]
    assert [record.is_test for record in cohort.records] == [False, True]
    assert cohort.left_out == {
        "another class": [4, 10],
        "no label": [5],
        "no scan": [6],
        "no subject": [7],
        "a scan that an earlier row has": [8],
        "neither train nor test": [9],
    }
    assert "Left out 2 rows with another class: lines 4, 10." in cohort.summary()


ADNI = "ADNI/{0}/MPRAGE/2006-04-18_08_20_30.0/I{1}/ADNI_{0}_MR_MPRAGE_S13408_I{1}.nii".format
LAYOUTS = {  # A table's columns, then for each row its cells, person and scan, then other files.
    "numbers": (
        "Subject",
        [("1", "1", "subject1.nii"), ("10", "10", "10/T1.mgz"), ("2", "2", "site_1/scan_2.nii.gz")],
        ["100_1.nii", "01.nii", "sub-11_run-1.nii", "1.txt", "._subject1.nii"],
    ),
    "longest id": ("ID", [("A1", "A1", "a1_t1.nii"), ("A1-2", "A1-2", "A1-2_t1.nii")], ["A10.nii"]),
    "accents": ("ID", [("Zo\u00eb", "Zo\u00eb", "Zoe\u0308.nii")], ["Zoe.nii"]),
    "BIDS": (
        "participant_id,session_id",
        [
            ("sub-01,ses-02", "sub-01", "sub-01/ses-02/anat/sub-01_ses-02_T1w.nii.gz"),
            ("01,1", "sub-01", "sub-01/ses-01/anat/sub-01_ses-01_T1w.nii.gz"),
            ("sub-02,n/a", "sub-02", "sub-02/ses-01/anat/sub-02_ses-01_T1w.nii.gz"),
        ],
        ["sub-02/ses-01/anat/sub-02_ses-01_T2w.nii.gz", "derivatives/sub-02/sub-02_desc-preproc_T1w.nii.gz"],
    ),
    "ADNI": (
        "Image Data ID,Subject,Visit",
        [
            ("I4510,002_S_0295,sc", "002_S_0295", ADNI("002_S_0295", 4510)),
            ("45108,002_S_0295,m06", "002_S_0295", ADNI("002_S_0295", 45108)),
        ],
        [ADNI("002_S_0295", 451)],
    ),
    "ADNI by visit": (
        "ID,PTID,VISCODE",
        [
            ("1,011_S_0002,bl", "011_S_0002", "011_S_0002_bl.nii"),
            ("2,011_S_0002,m06", "011_S_0002", "m06/011_S_0002.nii"),
        ],
        [],
    ),
    "OASIS-1": (
        "ID",
        [(f"OAS1_0001_MR{n}", "OAS1_0001", f"d1/OAS1_0001_MR{n}/OAS1_0001_MR{n}_anon.hdr") for n in (1, 2)],
        ["d1/OAS1_0001_MR1/OAS1_0001_MR1_anon.img"],
    ),
    "OASIS-2": (
        "Subject ID,MRI ID,Visit",
        [(f"OAS2_0002,OAS2_0002_MR{n},{n}", "OAS2_0002", f"OAS2_0002_MR{n}/mpr-1.nifti.hdr") for n in (1, 3)],
        ["OAS2_0002_MR2/mpr-1.nifti.hdr"],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("columns", "rows", "others"), LAYOUTS.values(), ids=LAYOUTS)
def test_scans_are_matched_in_the_usual_layouts(read, tmp_path, columns, rows, others):
    table = [f"{columns},age", *(f"{cells},{age}" for age, (cells, _, _) in enumerate(rows))]
    cohort = read("\n".join(table), files=[scan for _, _, scan in rows] + others, regression=True)
    found = {int(record.label): (record.person, record.scan) for record in cohort.records}
    assert found == {age: (person, tmp_path / "scans" / scan) for age, (_, person, scan) in enumerate(rows)}


def test_an_ambiguous_match_lists_the_candidates_and_a_pattern_settles_it(read):
    files = ["A/mpr-1.nii", "A/mpr-2.nii"]
    with pytest.raises(ValueError, match=r"Line 2: A matches 2 scans: .*mpr-1.nii, .*mpr-2.nii"):
        read("ID,Visit,age\nA,1,70", files=files)
    assert contents(read(None, files=files, pattern="mpr-2*", regression=True)) == [("A", "mpr-2.nii", 70)]


def test_a_persons_only_scan_is_not_given_to_another_visit(read):
    cohort = read("PTID,VISCODE,dx\nA,bl,CN\nA,m24,AD\nB,bl,CN", "dx", files=["A_m24.nii", "B_m24.nii"])
    assert contents(cohort) == [("A", "A_m24.nii", "AD")] and cohort.left_out == {"no scan": [2, 4]}


def test_a_scan_that_may_be_of_either_diagnosis_is_refused(read):
    with pytest.raises(ValueError, match=r"Lines 2 and 3.* different labels"):
        read("PTID,dx\nA,CN\nA,MCI\nB,AD", "dx", files=["A.nii", "B.nii"], classes=["CN", "AD"])


def test_a_column_that_numbers_the_scans_is_not_taken_for_the_people(read):
    files = ["sub-A_ses-1_T1w.nii", "sub-A_ses-2_T1w.nii"]
    with pytest.raises(ValueError, match=r"Lines 2 and 3 differ in ID.* sub-A.* --subject"):
        read("ID,who,dx,path\n1,A,CN,{}\n2,A,AD,{}".format(*files), "dx", files=files)
    assert read(None, "dx", files=files, subject="who").people.tolist() == [0, 0]
