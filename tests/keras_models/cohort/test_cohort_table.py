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
        (bytes(range(256)) * 4, {}, "neither text nor .*Unicode.*--encoding"),
        (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
        (CLEAN.encode("utf-16"), {"encoding": "utf-8"}, "cannot be read with --encoding utf-8"),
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
    rows += [",CN,e.nii,train", "1,CN,a.nii,train", "6,AD,f.nii,", "7,MCI,gone.nii,test"]
    cohort = read("\n".join(["ID,dx,path,set", *rows]), "dx", classes=["CN", "AD"], split="set")
    assert contents(cohort) == [("1", "a.nii", "CN"), ("2", "b.nii", "AD")]
    assert [record.side for record in cohort.records] == ["train", "test"]
    assert cohort.left_out == {
        "another class": [4, 10],
        "no label": [5],
        "no scan": [6],
        "no subject": [7],
        "a scan that an earlier row has": [8],
        "no side of the split": [9],
    }
    assert "Left out 2 rows with another class: lines 4, 10." in cohort.summary()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("names", [("Contrôle", "Démence"), ("não", "sí"), ("Größe", "Übel"), ("a", "é")])
def test_accents_are_kept(read, names, encoding):
    assert read(with_labels(*names * 3).encode(encoding)).classes == list(names)


@pytest.mark.parametrize("names", [["x", "\N{GREATER-THAN OR EQUAL TO}"], ["Œuvre", "€"]])
@pytest.mark.parametrize("separator", ",;\t")
def test_utf8_is_not_taken_for_windows_1252(read, names, separator):
    for count in (1, 3):
        assert read(with_labels(*names * count, separator=separator)).classes == names


def test_another_encoding_is_named(read):
    names = ["Болен", "Здоров"]
    assert read(with_labels(*names).encode("cp1251"), encoding="cp1251").classes == names
    assert read(with_labels(*names).encode("utf-8-sig"), encoding="utf-8").classes == names


def with_numbers(read, title, numbers, **options):
    rows = [f"s{row},{number},s{row}.nii" for row, number in enumerate(numbers)]
    files = [f"s{row}.nii" for row in range(len(rows))]
    return read("\n".join([f"subject,{title},path", *rows]), title, files, **options)


@pytest.mark.parametrize(
    ("title", "real", "codes"),
    [
        *(("years", range(50, 78), [code]) for code in (-1, -4, -9, -99, -999, -9999, 888, 999, 999.9, 9999)),
        ("years", range(20, 40), [-1, 99, 999]),
        ("AGE_AT_SCAN", [0.2, 3, 9.5, 17], [-2, -1]),
        ("MMSE", range(4, 31), [-1, 99]),
        ("score", [-2.5, -1, 0.3, 1.8], [-999]),
        ("volume", [1.2e6, 1.4e6, 1.7e6], [9999]),
        ("dx", [0, 1, 0, 1], [-9]),
        ("dx", ["CN", "AD", "CN", "AD"], [999]),
    ],
)
def test_a_code_for_missing_must_be_declared(read, title, real, codes):
    with pytest.raises(ValueError, match=f"{len(real) + 2}.*--missing {' '.join(map(str, codes))}\\."):
        with_numbers(read, title, [*real, *codes])
    cohort = with_numbers(read, title, [*real, *codes], missing=codes)
    assert len(cohort.records) == len(real) and len(cohort.left_out["no label"]) == len(codes)
    assert not with_numbers(read, title, [*real, *codes], missing=[]).left_out


@pytest.mark.parametrize(
    ("title", "numbers"),
    [
        ("age", [*range(60, 90), 99]),
        ("age", [-1.5, -1, 0.2, 1.4]),
        ("age in days", [30, 400, 999, 2000]),
        ("age gap", [-9, -4, -1, 0, 3, 8]),
        ("change", [-1, 0, 1, 2, 3]),
        ("dx", [-1, 1, -1, 1]),
        ("eTIV", [999, 1200, 1250, 1300]),
        ("IQ", [77, 88, 99, 104, 120]),
    ],
)
def test_real_values_that_resemble_codes_are_kept(read, title, numbers):
    assert len(with_numbers(read, title, numbers).records) == len(numbers)


def test_declaring_one_code_does_not_excuse_another(read):
    with pytest.raises(ValueError, match="age is 999"):
        with_numbers(read, "age", [50, 60, 70, "-1.0", "Unknown", 999], missing=["-1", "unknown"])


def with_column(read, first, second, values, **options):
    rows = [f"{row},{value},{row % 3},s{row}.nii" for row, value in enumerate(values)]
    files = [f"s{row}.nii" for row in range(len(rows))]
    return read("\n".join([f"{first},{second},age,path", *rows]), files=files, **options)


@pytest.mark.parametrize(
    ("first", "second", "spelling"),
    [
        ("ID", "patient_id", "P{}"),
        ("Subject", "MRN", "70{}"),
        ("ID", "Probandennr", "{}"),
        ("ID", "x", "a{}"),
    ],
)
def test_a_row_number_is_not_the_person_if_another_column_repeats(read, first, second, spelling):
    values = [spelling.format(row // 2) for row in range(12)]
    with pytest.raises(ValueError, match=f"{second} repeats in rows that differ in {first}.*--subject"):
        with_column(read, first, second, values)
    assert len(with_column(read, first, second, values, subject=second).strata) == 6


@pytest.mark.parametrize(
    ("title", "values"),
    [("sex", "MF" * 6), ("MMSE", [*range(24, 30)] * 2), ("site_id", "ABCDEF" * 2), ("patient_id", range(12))],
)
def test_other_columns_may_repeat(read, title, values):
    assert len(with_column(read, "ID", title, values).strata) == 12


def test_an_answer_whose_title_ends_like_an_id_may_repeat(read):
    assert len(with_column(read, "ID", "amyloid", "yn" * 6).strata) == 12


def test_bids_labels_are_no_row_numbers(read):
    rows = [f"sub-{n + 1:02},{'ABCDEF'[n // 2]},{30 + n},{n}.nii" for n in range(12)]
    table = "\n".join(["participant_id,occupation,age,path", *rows])
    assert len(read(table, files=[f"{n}.nii" for n in range(12)]).strata) == 12


def test_a_column_that_numbers_the_scans_is_not_taken_for_the_people(read):
    files = ["sub-A_ses-1_T1w.nii", "sub-A_ses-2_T1w.nii"]
    with pytest.raises(ValueError, match=r"Lines 2 and 3 differ in ID.* sub-A.* --subject"):
        read("ID,who,dx,path\n1,A,CN,{}\n2,A,AD,{}".format(*files), "dx", files=files)
    assert read(None, "dx", files=files, subject="who").people.tolist() == [0, 0]


@pytest.mark.parametrize(("person", "file"), [("sub-01", "sub-02_T1w.nii"), ("IXI012", "IXI013-HH-1-T1.nii")])
def test_a_path_of_another_person_is_refused(read, person, file):
    with pytest.raises(ValueError, match="named for another person"):
        read(f"subject,age,path\n{person},30,{file}", files=[file])
