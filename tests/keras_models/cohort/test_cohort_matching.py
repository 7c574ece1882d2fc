"""Joining a table's rows with a folder of scans. All ids are made up."""

import pytest

from keras_models.cohort.table import read_cohort


@pytest.fixture
def labels(tmp_path):
    """Reads a table with spaces between its rows, and returns the label `dx` of each file that got one."""

    def read(table, files, **options):
        for file in files:
            (tmp_path / "scans" / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "scans" / file).touch()
        (tmp_path / "table.csv").write_text("\n".join(table.split()), encoding="utf-8")
        cohort = read_cohort(tmp_path / "table.csv", "dx", scans=tmp_path / "scans", **options)
        return {str(each.scan.relative_to(tmp_path / "scans")): each.label for each in cohort.records}

    return read


def adni(person, image):
    return f"{person}/MPRAGE/2006-04-18_08_20_30.0/I{image}/ADNI_{person}_MR_br_raw_166_S1340_I{image}.nii"


def bids(person, session=None, suffix="T1w"):
    entities = [f"sub-{person}", *[f"ses-{session}"] * bool(session)]
    return "/".join([*entities, "anat", "_".join([*entities, suffix]) + ".nii.gz"])


P, Q = "002_S_9295", "295_S_0002"
LAYOUTS = {  # A table, and each file with the label that it must get, or None.
    "numbers": (
        "Subject,dx 1,a 10,b 2,c 3,d",
        {"subject1.nii": "a", "10/T1.mgz": "b", "site_1/2.nii.gz": "c", "100_1.nii": None, "01.nii": None}
        | {
            "sub-11_run-1.nii": None,
            "._3.nii": None,
            "3_1.nii": None,
            "subject9/3.nii": None,
        },
    ),
    "a word before the id": ("ID,dx 1,a 2,b P3,c", {"site_1/scan_2.nii": "b", "T1_P3.nii": "c"}),
    "numbered scans": ("ID,dx 1,a 2,b", {"1/scan_1.nii": "a", "9/scan_2.nii": None}),
    "a date is no id": (
        "ID,Visit,dx 2011,1,a 3001,1,b",
        {"3001/T1.nii": "b", "3002/2011-01-05/T1.nii": None},
    ),
    "patients and controls": (
        "participant_id,dx sub-01,a sub-patient01,b sub-control01,c sub-02,d sub-subj03,e",
        {bids("01"): "a", bids("patient01"): "b", bids("control01"): "c", bids("patient02"): None}
        | {bids("subj03"): "e"},
    ),
    "id and contrast": (
        "ID,dx A1,a A1-2,b ann,c T1,d",
        {"a1_t1.nii": "a", "A1-2_t1.nii": "b", "A10.nii": None, "A1-3_t1.nii": None, "A1_T2.nii": None}
        | {"ann_marie.nii": None, "ann_marie_ses-1.nii": None, "other/T1.nii": None, "T1/T1.nii": "d"},
    ),
    "accents": ("ID,dx Zo\u00eb,a", {"Zoe\u0308.nii": "a", "Zoe.nii": None}),
    "leading zeros count": ("ID,dx 007,a 7,b 8,c", {"sub-007.nii": "a", "008.nii": None}),
    "own visits": (
        "ID,Visit,dx A,pre,a A,post,b B,2,c C,pre,d",
        {"A/pre/T1.nii": "a", "A_post.nii": "b", "B_2.nii": "c", "C/late/T1.nii": None},
    ),
    "own image ids": (
        "ID,Scan_ID,dx A,x7,a A,A_second,b",
        {"A/x7.nii": "a", "A_second.nii": "b", "A/x8.nii": None},
    ),
    "an only scan of another visit": (
        "PTID,VISCODE,dx A,bl,a A,m24,b B,bl,c",
        {"A_m24.nii": "b", "B/m12/T1.nii": None},
    ),
    "BIDS": (
        "participant_id,session_id,dx sub-01,ses-02,a 01,1,b sub-02,n/a,c sub-01,n/a,d",
        {bids("01", "02"): "a", bids("01", "01"): "b", bids("02", "01"): "c", bids("01", "03"): None}
        | {bids("02", "01", "T2w"): None, "derivatives/" + bids("02", "01", "desc-preproc_T1w"): None},
    ),
    "BIDS without zeros": ("ID,dx 1,a 2.0,b 100,c", {bids("01"): "a", bids("02"): "b", bids("100"): "c"}),
    "BIDS under a site": ("ID,dx 1,a 5,b", {"1/" + bids(5): "b", "1/" + bids(6): None}),
    "a class for all sessions": ("participant_id,SES,dx sub-A,2,a", {bids("A", 1): "a", bids("A", 2): "a"}),
    "a column named ses": ("subject,ses,dx sub-A,ses-2,a", {bids("A", 1): None, bids("A", 2): "a"}),
    "sessions under any title": (
        "participant_id,wave,dx sub-A,ses-2,a",
        {bids("A", 1): None, bids("A", 2): "a"},
    ),
    "ids with sessions under any title": (
        "Label,Subject,dx OAS39001_MR_d0129,OAS39001,a",
        {bids("OAS39001", "d0129"): "a", bids("OAS39001", "d0757"): None},
    ),
    "ADNI": (
        f"Image_Data_ID,Subject,Visit,dx I4510,{P},sc,a 45108.0,{P},m06,b ,{Q},bl,c",
        {adni(P, 4510): "a", adni(P, 45108): "b", adni(P, 451): None, adni(Q, 7): None},
    ),
    "ADNI by RID": (
        "RID,dx 2,a 295,b 1340,c",
        {adni(P, 295): None, adni(Q, 1): "a", "IXI295-HH-1-T1.nii": None},
    ),
    "grouped thousands": ('RID,IMAGEUID,dx "9,295","45,108",a', {adni(P, 45108): "a", adni(P, 45): None}),
    "ADNI by visit": (
        f"ID,PTID,VISCODE,dx 1,{P},bl,a 2,{P},m06,b",
        {f"{P}_bl.nii": "a", f"m06/{P}.nii": "b"},
    ),
    "Clinica": (
        "RID,VISCODE,VISCODE2,IMAGEUID,dx 9295,v03,bl,5,a 9295,v11,m12,,b",
        {
            bids("ADNI002S9295", "M000"): "a",
            bids("ADNI002S9295", "M012"): "b",
            bids("ADNI002S9295", "M120"): None,
        },
    ),
    "Clinica's table": (f"participant_id,dx sub-ADNI{P.replace('_', '')},a", {adni(P, 1): "a"}),
    "Clinica's OASIS-1": ("ID,dx OAS1_9001_MR1,a OAS1_9001_MR2,b", {bids("OASIS19001", "M000"): "a"}),
    "OASIS-1": (
        "ID,SES,dx OAS1_9001_MR1,2,a OAS1_9001_MR2,1,b",
        {f"disc1/OAS1_9001_MR{n}/SUBJ_111/OAS1_9001_MR{n}_sbj_111.hdr": dx for n, dx in ((1, "a"), (2, "b"))}
        | {"disc1/OAS1_9001_MR1/SUBJ_111/OAS1_9001_MR1_sbj_111.img": None, "OAS2_9001_MR1.nii": None},
    ),
    "OASIS-2": (
        "Subject_ID,MRI_ID,Visit,dx OAS2_9002,OAS2_9002_MR1,1,a OAS2_9002,OAS2_9002_MR3,2,b",
        {f"OAS2_9002_MR{n}/RAW/mpr-1.nifti.hdr": dx for n, dx in ((1, "a"), (2, None), (3, "b"))},
    ),
    "OASIS-3": (
        "MR_ID,Subject,dx OAS39001_MR_d0129,OAS39001,a OAS39001_MR_d0757,OAS39001,b",
        {"OAS39001_MR_d0129/anat2/sub-OAS39001_sess-d0129_T1w.nii.gz": "a", bids("OAS39001", "d0757"): "b"}
        | {bids("OAS39001", "d2430"): None},
    ),
    "ABIDE": (
        "SITE_ID,SUB_ID,dx PITT,59001,a UM_1,59002,b NYU,29003,c NYU,59004,d",
        {
            "Pitt/0059001/session_1/anat_1/mprage.nii.gz": "a",
            "Pitt/0059001/session_1/rest_1/rest.nii.gz": None,
        }
        | {
            "UM_1_0059002/mri/brain.mgz": "b",
            "29003/session_1/anat_1/anat.nii.gz": "c",
            "sub-0059004.nii": "d",
        },
    ),
    "ABIDE without zeros": (
        "SUB_ID,dx 59001,a 59002,b 59003,c",
        {"Pitt_59001/scans/anat/mprage.nii.gz": "a", "UM_1_59002/mprage.nii.gz": "b"}
        | {"ABIDE_59003_MRI_MP-RAGE_br_raw_2012_S1646_I3286.nii": "c"},
    ),
    "IXI": (
        "IXI_ID,dx 2,a 912,b 828,c",
        {
            "IXI002-Guys-0828-T1.nii.gz": "a",
            "IXI002-Guys-0828-T2.nii.gz": None,
            "IXI912-HH-1211-PD.nii.gz": None,
        },
    ),
}


@pytest.mark.parametrize(("table", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_scan_gets_its_own_label_or_none(labels, table, files):
    assert labels(table, files) == {file: label for file, label in files.items() if label}


@pytest.mark.parametrize(
    ("table", "files", "message"),
    [
        ("ID,dx 1,a 2,b", ["1/2.nii"], "1/2.nii is named for 1 and 2"),
        ("ID,dx 01,a", ["sub-01/sub-02_T1w.nii"], "names two people or two sessions"),
        ("ID,dx 01,a", ["sub-01/ses-1/sub-01_ses-2_T1w.nii"], "names two people or two sessions"),
        ("RID,dx 2,a", [adni(Q, 1), adni("011_S_0002", 2)], "RID 2 fits several people"),
        ("ID,dx 1,a 2,b", [adni(Q, 1)], "No scan .* value of ID. The table has 1, 2, and the folder 295_S"),
        ("participant_id,dx sub-02,a", [adni(Q, 1)], "No scan .* value of participant_id"),
        ("ID,wave,dx A,1, A,2,a", [bids("A", 1), bids("A", 2)], "Lines 3 and 2 are different visits"),
        (f"PTID,dx {P},a", [adni(P, 1), adni(P, 2)], "matches 2 scans"),
        ("ID,dx A,70 B,71 C,72", [bids("A", 1), bids("A", 2)], "matches 2 scans"),
        ("ID,dx A,a", [bids("A", 1), bids("A", 1, "run-2_T1w")], "matches 2 scans"),
        ("ID,dx A,a A,b", [bids("A", 1), bids("A", 2)], "Lines 2 and 3.* different labels"),
        (f"PTID,VISCODE,dx {P},bl, {P},m48,a", [adni(P, 1)], "Lines 3 and 2 are different visits"),
    ],
)
def test_what_is_ambiguous_is_refused_by_name(labels, table, files, message):
    with pytest.raises(ValueError, match=message):
        labels(table, files)


def test_an_ambiguous_match_lists_the_candidates_and_a_pattern_settles_it(labels):
    table, files = "ID,Visit,dx A,1,a", ["A/mpr-1.nii", "A/mpr-2.nii"]
    with pytest.raises(ValueError, match=r"Line 2: A matches 2 scans: .*mpr-1.nii, .*mpr-2.nii"):
        labels(table, files)
    assert labels(table, files, pattern="mpr-2*") == {"A/mpr-2.nii": "a"}


def test_a_scan_that_may_be_of_a_class_left_out_is_refused(labels):
    with pytest.raises(ValueError, match=r"Lines 2 and 3.* different labels"):
        labels("PTID,dx A,CN A,MCI B,AD", ["A.nii", "B.nii"], classes=["CN", "AD"])
