import openpyxl
import pytest
from pictures import noise, write

from tfgalve import BadInput
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source, read_dataset

CLEAN = "path,label\nphotos/a.png,cat\nphotos/b.png,émeu\nphotos/c d.png,cat\nphotos/e.png,cat\n"


@pytest.fixture
def read(tmp_path):
    for seed, name in enumerate(("a", "b", "c d", "e")):
        write(tmp_path / f"photos/{name}.png", noise(8, 8, seed=seed))

    def read(text, saved_as="utf-8", **options):
        (tmp_path / "labels.csv").write_bytes(text.encode(saved_as))
        return read_dataset(open_source(tmp_path / "labels.csv", DataOptions(**options)))

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("Labels, spring\n,\n" + CLEAN.replace("\n", "\n,\n\n"), "utf-8"),
        (CLEAN.replace("path,label", "File Name, CLASS ").replace(",", " , "), "utf-8"),
        (CLEAN.replace("/", "\\"), "utf-8"),
        (CLEAN.replace("a.png,cat", "a.png,Cat"), "utf-8"),
        (CLEAN + "path,label\n", "utf-8"),
        (CLEAN + "Total,4\n", "utf-8"),
        (CLEAN.replace("path,label", "Bild,Tier"), "utf-8"),
        (
            CLEAN.replace("path,label", "image_id,diagnosis")
            .replace("photos/", "")
            .replace(".png", ""),
            "utf-8",
        ),
        (CLEAN.replace("photos/", "C:\\Users\\ann\\Photos\\").replace("png", "PNG"), "utf-8"),
        (
            CLEAN.replace("label", "label,note").replace("émeu", 'émeu,"two\nlines, 5"" wide"'),
            "utf-8",
        ),
        ("file,cat,émeu\na,1,0\nb,0,1\nc d,1.0,0.0\ne,TRUE,\n", "utf-8"),
        ("id,class_id,class_name\na,7,cat\nb,9,émeu\nc d,7,cat\ne,7,cat\n", "utf-8"),
    ],
)
def test_sheets_as_spreadsheets_save_them(read, text, encoding):
    dataset = read(text, encoding)
    assert (dataset.class_names, dataset.unreadable) == (["cat", "émeu"], [])
    assert dataset.parts["train"].labels.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("name", ["附蓟耳枫", "кошка", "✅ ok", "Größe", "é", "ação", "£5–€6"])
def test_names_in_any_script_are_read_as_written(read, name):
    assert name in read(CLEAN.replace("émeu", name)).class_names


def test_groups_splits_and_missing_files(read):
    rows = ("a.png,x,Ann,", "b.png,y,ann,Train", "gone.png,y,Bo,train", "e.png,y,Bo,Validation")
    dataset = read("\nphotos/".join(["path,label,patient_id,split", *rows]))
    assert [x.columns["patient_id"].tolist() for x in dataset.parts.values()] == [
        ["Ann", "ann"],
        ["Bo"],
    ]
    assert [line.split("/")[-1] for line in dataset.unreadable] == [
        "gone.png: empty or unreadable file"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.removeprefix("path,label"), "no header row with the columns path, label"),
        ("path,what,who\na,cat,Ann", r"one of \['path', 'what', 'who'\] with --label-column"),
        ("id,category,dx\na,in,x\nb,in,y", "several columns that may be the labels"),
        (CLEAN.replace("émeu", '"émeu'), "line 3, opens a quotation mark"),
        (CLEAN.replace("e.png,cat", 'e.png,"cat').strip(), "line 5, opens a quotation mark"),
        (CLEAN.replace(",cat", ',"cat', 2), "line 2, opens a quotation mark"),
        (CLEAN.replace(",cat", ',"cat', 1).strip() + '"', "line 2, opens a quotation mark"),
        (CLEAN.replace("émeu", '"émeu') + "a,cat\n" * 30_000, "line 3, opens a quotation mark"),
        (CLEAN + "photos/a.png,émeu", "line 6, a.png, has several labels.*line 2"),
        *(
            (CLEAN.replace("e.png,cat", f"e.png,{x}"), "line 5 has several labels")
            for x in ("cat|dog", "cat émeu", '"cat, émeu"', "cat,émeu", "\"['a', 'b']\"")
        ),
        ("file,x,y,z\n" + "a,1,0,0\nb,0,1,0\n" * 3 + "e,0,0,#REF!", "line 8 has '#REF!'"),
        ("path,patient_id\na,Ann\nb,Ann\ne,Bo", "with --label-column"),
        ("file,cat,dog\na,1,0\nb,1,1", "line 3 has several labels for one image: cat, dog"),
        (CLEAN.replace("photos", "C:\\old"), "relative to the sheet's folder"),
        ("path,label,split\nphotos/a.png,cat,later", "line 2 has the split 'later'"),
    ],
    ids=lambda text: text[:60],
)
def test_an_unclear_sheet_names_the_cause(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "1.0", "2.00", "007"], ["1", "1", "2", "007"]),
        (["1.000000000000000000e+00", "\uff11", "1.2E+01", "1e1"], ["1", "1", "12", "1e1"]),
        (["cat", "\uff43at", "Cat.", "dog"], ["cat", "cat", "cat", "dog"]),
        (["007", "7", "007", "0.5"], ["7", "7", "7", "0.5"]),
        (["ze\u0301ro", "zéro", "a", "A"], ["zéro", "zéro", "a", "A"]),
        (
            ["boot", "Ankle boot", "None", "T-shirt/top"],
            ["boot", "Ankle boot", "None", "T-shirt/top"],
        ),
    ],
)
def test_spellings_of_one_label(read, labels, classes):
    dataset = read("id,label\n" + "".join(map("{},{}\n".format, ("a", "b", "c d", "e"), labels)))
    assert [dataset.class_names[x] for x in dataset.parts["train"].labels] == classes


@pytest.mark.parametrize("label", ["", "NA", "NaN", "null", "#N/A", "#DIV/0!"])
def test_a_missing_label_is_counted(read, label, tmp_path):
    dataset = read(CLEAN.replace("a.png,cat", f"a.png,{label}"))
    assert (dataset.class_names, len(dataset.parts["train"])) == (["cat", "émeu"], 3)
    assert dataset.skipped == {"images without a label": [str(tmp_path / "photos/a.png")]}


@pytest.mark.parametrize(
    "name", ["é", "Größe", "AÇÃO", "jäätelö", "Œuf", "cœur", "it’s", "£5–€6", "“Öl”", "5 °C – µm"]
)
def test_western_windows_text_needs_no_option(read, name):
    assert name in read(CLEAN.replace("émeu", name), "cp1252").class_names


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1251") for name in ("ноль", "да", "брак_1", "Б")),
        *((name, "gbk") for name in ("零", "良品", "A类缺陷")),
        *((name, "shift_jis") for name in ("猫", "犬", "ねこ", "良品", "鉄", "傷")),
        ("biały", "cp1250"),
        ("zéro", "mac_roman"),
        ("zéro", "cp850"),
    ],
)
def test_another_encoding_is_asked_for_and_never_garbled(read, name, encoding):
    with pytest.raises(BadInput, match=r"line 3.*--encoding"):
        read(CLEAN.replace("émeu", name), encoding)
    assert name in read(CLEAN.replace("émeu", name), encoding, encoding=encoding).class_names


def test_the_options_choose_columns(read):
    text = "image,crop,label,site,sharp,dull,odd\na,b,x,north,1,0,1\nc d,e,x,south,0,1,1"
    part = read(text, path_column="Crop", label_column="site").parts["train"]
    assert ([x.name for x in part.origins], part.labels.tolist()) == (["b.png", "e.png"], [0, 1])
    assert list(part.columns) == ["image", "label", "sharp", "dull", "odd"]
    assert read(text, label_column="sharp,dull").class_names == ["dull", "sharp"]
    for option in ("path_column", "label_column", "encoding"):
        with pytest.raises(BadInput, match=r"no (column|encoding) 'typo'"):
            read(text, **{option: "typo"})


def test_a_workbook_with_a_worksheet_for_each_split(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the labels"])
    for title, rows in {
        "Train": [("a", 1), ("b", 2.0), ("e", None)],
        "Test": [("c d", "1")],
    }.items():
        sheet = book.create_sheet(title)
        for row in [(), ("File", "Class"), *rows]:
            sheet.append(row)
    book.save(tmp_path / "labels.xlsx")
    dataset = read_dataset(tmp_path / "labels.xlsx")
    assert dataset.class_names == ["1", "2"]
    assert {s: x.labels.tolist() for s, x in dataset.parts.items()} == {
        "train": [0, 1],
        "test": [0],
    }
    (tmp_path / "labels.xlsx").write_text(CLEAN)
    with pytest.raises(BadInput, match="not a workbook"):
        read_dataset(tmp_path / "labels.xlsx")
