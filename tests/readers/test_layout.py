"""Detection of the separator, header and data rows of a delimited text file."""

import pytest

from lrdash.utils.errors import DataError
from tests.readers.helpers import read_columns, read_content, to_lists

HEADER = "name,x,y\n"
ROWS = "Ann,1.5,10\nBob,2.5,20\nCy,4,45\n"
TABLE = HEADER + ROWS
TABLE_COLUMNS = {"name": ["Ann", "Bob", "Cy"], "x": [1.5, 2.5, 4.0], "y": [10, 20, 45]}

# By test ID, the text of a file from which TABLE_COLUMNS must be read.
TABLE_VARIANTS = {
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "pipes": TABLE.replace(",", "|"),
    "spaces": TABLE.replace(",", " "),
    "padded": TABLE.replace(",", " , "),
    "aligned": "  name    x   y\n   Ann  1.5  10\n   Bob  2.5  20\n    Cy    4  45\n",
    "aligned with tabs": "name\tx\ty\nAnn\t\t1.5\t10\nBob\t\t2.5\t\t20\nCy\t\t\t4\t45\n",
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": TABLE.replace(",", " ").replace(".", ","),
    "Excel sep= directive": "sep=:\n" + TABLE.replace(",", ":"),
    "crlf": TABLE.replace("\n", "\r\n"),
    "cr": TABLE.replace("\n", "\r"),
    "double spaced": TABLE.replace("\n", "\r\r\n"),
    "no final newline": TABLE.strip(),
    "DOS end-of-file marker": TABLE + " " * 100 + "\n\x1a",
    "quoted after a space": '"name", "x", "y"\n"Ann", 1.5, 10\n"Bob", 2.5, 20\n"Cy", 4, 45\n',
    "each line quoted": "".join(f'"{line}"\n' for line in TABLE.split()),
    "markdown": "| name | x | y |\n|---|--:|---|\n|Ann|1.5|10|\n|Bob|2.5|20|\n|Cy|4|45|\n",
    "code fence": "```csv\n" + TABLE + "```\n",
    "full-width commas": TABLE.replace(",", "，"),
    "dashes for units": HEADER + ",-,-\n" + ROWS,
    "header within comments": "# notes\n# name x y\n#\n" + ROWS.replace(",", " "),
    "title": "Results\n" + TABLE,
    "title with commas": "Results, by name\n\n" + TABLE,
    "padded title": "Results 2024,,\n,,\n" + TABLE,
    "title with three cells": "Sales,north,annual\n\n" + TABLE,
    "export metadata": "Exported:,2024-01-31,\nRows:,3,\n,,\n" + TABLE,
    "preamble": "".join(f"Setting {index},on\n" for index in range(40))
    + "Gain,2\n[Data]\n"
    + TABLE,
    "comments": "# made by, a, tool\n# 1, 2, 3\n" + HEADER + "# first, 1\n" + ROWS + "# end\n",
    "commented header": "# name x y\n" + ROWS.replace(",", " "),
    "commented csv header": "# a note\n#name,x,y\n" + ROWS,
    "units": HEADER + ",cm,kg\n" + ROWS,
    "bracketed units": HEADER + "[-],[m/s],(%)\n" + ROWS,
    "descriptions": HEADER + "Your name,How tall?,How heavy?\n" + ROWS,
    "group row above header": ",Measures,\n" + TABLE,
    "data logger header": "TOA5,site,CR10,12,os,prog\n" + HEADER + "TS,degC,mV\n,Avg,Smp\n" + ROWS,
    "data logger header with full-width first line": "TOA5,12,CR10\n"
    + HEADER
    + "TS,degC,mV\n,Avg,Smp\n"
    + ROWS,
    "Minitab's column numbers": "C1-T,C2,C3\n" + TABLE,
    "column width row": HEADER + "5s,14n,8n\n" + ROWS,
    "index base in unit row": HEADER + ",2020=100,in (%)\n" + ROWS,
    "underscores below": TABLE + "__________\n© Us\n",
    "empty rows": "\n\n" + HEADER + ",,\nAnn,1.5,10\n \nBob,2.5,20\n\nCy,4,45\n,,\n\n",
    "empty columns": "".join(f",{line.replace(',', ',,', 1)},\n" for line in TABLE.split()),
    "trailing separators on rows": HEADER + ROWS.replace("\n", ",\n"),
    "trailing separator on the header": "name,x,y,\n" + ROWS,
    "repeated header": HEADER + "Ann,1.5,10\n" + HEADER + "Bob,2.5,20\nCy,4,45\n",
    "repeated header after blank line": HEADER
    + "Ann,1.5,10\n\n"
    + HEADER
    + "Bob,2.5,20\nCy,4,45\n",
    "footnotes": TABLE + "Source: a survey, 2020\n* provisional,,\n",
    "footnote after blank line": TABLE + "\nPrepared by Dee\n",
    "footnote with a date": TABLE + "\nExported,2024-01-31\n",
    "footer as full as a data row": TABLE + "\nRows:,3,3\n",
    "footnote in space-separated file": TABLE.replace(",", " ")
    + "Source: the survey of 2020 and 2021\n",
    "total": TABLE + "Total,8,75\n",
    "partial total": TABLE + "Grand total:,,75\nSource: us\n",
    "unlabelled total": TABLE + ",8,75\n",
    "total first": HEADER + "Total,8,75\n" + ROWS,
    "subtotal": HEADER + "Ann,1.5,10\nBob,2.5,20\nSubtotal,4,30\nCy,4,45\nTotal,8,75\n",
    "statistics": TABLE + "\nMean,2.67,25\nSD,1.26,18.03\n",
    "second table": TABLE + "\nOther\ncity,people,area\nRome,3,1.2\n",
    "R's row names": 'name x y\n"10" Ann 1.5 10\n"11" Bob  2.5 20\n"7" Cy 4 45\n',
    "R's write.csv": '"",name,x,y\n"1",Ann,1.5,10\n"2",Bob,2.5,20\n"3",Cy,4,45\n',
}

# By test ID, the text of a file and its expected columns.
LAYOUT_CASES = {
    "one row": ("a,b\n1,2.5\n", {"a": [1], "b": [2.5]}),
    "one row of labels": ("sex,city\nmale,Rome\n", {"sex": ["male"], "city": ["Rome"]}),
    "one row with a missing value": ("a,b,c\n1,,x\n", {"a": [1], "c": ["x"]}),
    "one cell": ("x\n3\n", {"x": [3]}),
    "one number": ("3.5", {"column 1": [3.5]}),
    "one column": ("unit price\n1.5\n2\n", {"unit price": [1.5, 2]}),
    "one column, decimal commas": ("x\n1,5\n2,25\n3\n", {"x": [1.5, 2.25, 3]}),
    "one column, thousands": ("x\n1 234\n22 345\n", {"x": [1234, 22345]}),
    "one column of labels": (
        "home town\nNew York\nSan Jose\n",
        {"home town": ["New York", "San Jose"]},
    ),
    "one column of dates": ("day\n1 Jan 2024\n2 Jan 2024\n", {"day": ["2024-01-01", "2024-01-02"]}),
    "one column under a title": ("Results\nx\n1\n2\n", {"x": [1, 2]}),
    "no header": ("1,5\n2,7\n", {"column 1": [1, 2], "column 2": [5, 7]}),
    "no header, decimal commas": (
        "1,5;2,5\n2,5;7,5\n",
        {"column 1": [1.5, 2.5], "column 2": [2.5, 7.5]},
    ),
    "no header, labels": ("M,1\nF,2\n", {"column 1": ["M", "F"], "column 2": [1, 2]}),
    "no header, missing markers in first row": (
        "?,NA\n1,2\n3,4\n",
        {"column 1": [None, 1, 3], "column 2": [None, 2, 4]},
    ),
    "no header, empty cells in first row": (
        "1,,\n1,2,3\n3,4,5\n",
        {"column 1": [1, 1, 3], "column 2": [None, 2, 4], "column 3": [None, 3, 5]},
    ),
    "no header, text in first row": (
        "oops,1.5\n1,2.5\n3,4\n",
        {"column 1": [None, 1, 3], "column 2": [1.5, 2.5, 4]},
    ),
    "no header, years": (
        "1990,2001\n1991,2003\n",
        {"column 1": [1990, 1991], "column 2": [2001, 2003]},
    ),
    "no header, title": ("Run 4\n1.5,2\n3.5,4\n", {"column 1": [1.5, 3.5], "column 2": [2, 4]}),
    "missing markers in the first row": (
        "a,b\nn/a,-\n1,2\n3,4\n",
        {"a": [None, 1, 3], "b": [None, 2, 4]},
    ),
    "one text cell in the first row": (
        "n,s\nAl,absent\nBo,2\nCy,3\n",
        {"n": ["Al", "Bo", "Cy"], "s": [None, 2, 3]},
    ),
    "label resembling a unit": (
        "sex,s\nm,NA\nf,2\nm,3\n",
        {"sex": ["m", "f", "m"], "s": [None, 2, 3]},
    ),
    "label resembling a unit, and text in a numeric column": (
        "sex,size,s\nm,L,lost\nf,L,2\nm,S,3\n",
        {"sex": ["m", "f", "m"], "size": ["L", "L", "S"], "s": [None, 2, 3]},
    ),
    "names resembling units": ("Run 1\nt,m,v\n1,2,3\n", {"t": [1], "m": [2], "v": [3]}),
    "years as names": (
        "land,2019,2020\nA,1.5,2\nB,3,4\n",
        {"land": ["A", "B"], "2019": [1.5, 3], "2020": [2, 4]},
    ),
    "only years as names": ("2019,2020\n1.5,2\n3,4\n", {"2019": [1.5, 3], "2020": [2, 4]}),
    "percentiles": ("q,25%,75%\na,1,2\nb,3,4\n", {"q": ["a", "b"], "25%": [1, 3], "75%": [2, 4]}),
    "header shorter than rows": (
        "a\tb\n1\t2\t3\n4\t5\t6\n",
        {"a": [1, 4], "b": [2, 5], "column 3": [3, 6]},
    ),
    "two text cells in the first row": (
        "s,a,b\nA1,low,trace\nA2,1,2\nA3,3,4\n",
        {"s": ["A1", "A2", "A3"], "a": [None, 1, 3], "b": [None, 2, 4]},
    ),
    "one year as a name": ("land,2019\nA,1.5\nB,3\n", {"land": ["A", "B"], "2019": [1.5, 3]}),
    "repeated header of years": (
        "c,2019,2020\nA,1,2\nc,2019,2020\nB,3,4\nC,5,6\n",
        {"c": ["A", "B", "C"], "2019": [1, 3, 5], "2020": [2, 4, 6]},
    ),
    "dates as names": (
        "c,2020-01,2020-02\nA,1,2\nB,3,4\n",
        {"c": ["A", "B"], "2020-01": [1, 3], "2020-02": [2, 4]},
    ),
    "numbered names": ("id,1,2\n7,5,2\n8,3,4\n", {"id": [7, 8], "1": [5, 3], "2": [2, 4]}),
    "pandas default column names": ("0,1\n" + ".5,.1\n" * 4, {"0": [0.5] * 4, "1": [0.1] * 4}),
    "blank and repeated names": (
        "a,,a,a (2)\n1,2,3,4\n",
        {"a": [1], "column 2": [2], "a (3)": [3], "a (2)": [4]},
    ),
    "name on two lines": ('"body\nmass",b\n1,2\n', {"body mass": [1], "b": [2]}),
    "names with a hash": ("#,# of rooms\n1,2\n3,4\n", {"#": [1, 3], "# of rooms": [2, 4]}),
    "first name with a hash": ("# of rooms,b\n1,2\n", {"# of rooms": [1], "b": [2]}),
    "labels with a hash": ("c,b\n#F00,2\n#0A0,3\n", {"c": ["#F00", "#0A0"], "b": [2, 3]}),
    "some labels with a hash": (
        "c,b\n#1 fan,2\nAl,3\nBo,4\n",
        {"c": ["#1 fan", "Al", "Bo"], "b": [2, 3, 4]},
    ),
    "two header rows": (
        ",Men,,Women,\nyear,n,age,n,age\n1,2,3,4,5\n",
        {"year": [1], "Men n": [2], "Men age": [3], "Women n": [4], "Women age": [5]},
    ),
    "metadata above two columns": (
        "Device,XY\nRate,100\n\nname,v\nA,1\nB,2\nC,3\n",
        {"name": ["A", "B", "C"], "v": [1, 2, 3]},
    ),
    "metadata directly above header": (
        "Device,XY\nRate,100\nt,v\n0,1\n1,2\n",
        {"t": [0, 1], "v": [1, 2]},
    ),
    "short rows": (
        "a,b,c\n1,2,3\n4,5\n6\n",
        {"a": [1, 4, 6], "b": [2, 5, None], "c": [3, None, None]},
    ),
    "last row without numbers": (
        "n,a,b\nAl,1,2\nBo,3,4\nCy,,\n",
        {"n": ["Al", "Bo", "Cy"], "a": [1, 3, None], "b": [2, 4, None]},
    ),
    "label Total on a row that is not a sum": (
        "n,a\nBP,5\nEni,3\nTotal,4\n",
        {"n": ["BP", "Eni", "Total"], "a": [5, 3, 4]},
    ),
    "label starting with Total": (
        "n,a\nUp,5\nIt,3\nTotal Recall,9\n",
        {"n": ["Up", "It", "Total Recall"], "a": [5, 3, 9]},
    ),
    "label with a colon in the last row": (
        "n,a,b\nX: 2,1,2\nUp,3,4\nAlien: 3,,\n",
        {"n": ["X: 2", "Up", "Alien: 3"], "a": [1, 3, None], "b": [2, 4, None]},
    ),
    "label Max on a data row": (
        "n,a\nAl,5\nBo,3\nMax,8\n",
        {"n": ["Al", "Bo", "Max"], "a": [5, 3, 8]},
    ),
    "total label in a numeric column": ("a,b\n1,2\n2,3\nTotal,5\n", {"a": [1, 2], "b": [2, 3]}),
    "total with thousands": (
        'n,a\nA,900\nB,"1,200"\nTotal,"2,100"\n',
        {"n": ["A", "B"], "a": [900, 1200]},
    ),
    "remark after a row": ("a,b\n1,2\n3,4,check\n5,6\n", {"a": [1, 3, 5], "b": [2, 4, 6]}),
    "unclosed quote": ('n,a\n"Al,1\nBo,2\nCy,3\n', {"n": ["Al", "Bo", "Cy"], "a": [1, 2, 3]}),
    "inch marks": ('n,a\n5" disk,1\n3" disk,2\n', {"n": ['5" disk', '3" disk'], "a": [1, 2]}),
    "ditto marks": ('n,a\nAl,1\n",2\n",3\n', {"n": ["Al", '"', '"'], "a": [1, 2, 3]}),
    "separators in labels": ("n;a\nLee, A;1\nRay, B;2\n", {"n": ["Lee, A", "Ray, B"], "a": [1, 2]}),
    "commas in names": ("x, cm;y, kg\n1,5;2\n2,5;3\n", {"x, cm": [1.5, 2.5], "y, kg": [2, 3]}),
    "spaces in cells": (
        "home street\tn\n12 Main\t4\n7 High\t5\n",
        {"home street": ["12 Main", "7 High"], "n": [4, 5]},
    ),
    "fixed width with missing values": (
        "city        area   people\n"
        "New York    1.5        8\n"
        "Rome                   3\n"
        "San Jose    2.5        1\n",
        {"city": ["New York", "Rome", "San Jose"], "area": [1.5, None, 2.5], "people": [8, 3, 1]},
    ),
    "spaces in unaligned labels": (
        "city a b\nNew York 1 2\nRome 3 4\nOslo 5 6\n",
        {"city": ["New York", "Rome", "Oslo"], "a": [1, 3, 5], "b": [2, 4, 6]},
    ),
    "no header, sequential label beside a year": (
        "A,2000\nB,300\nC,450\n",
        {"column 1": ["A", "B", "C"], "column 2": [2000, 300, 450]},
    ),
    "no header, recurring label beside a year": (
        "up,2000\ndown,300\nup,450\n",
        {"column 1": ["up", "down", "up"], "column 2": [2000, 300, 450]},
    ),
    "no header, city beside a year": (
        "Kansas City,2000\nReno,3000\nWaco,1450\n",
        {"column 1": ["Kansas City", "Reno", "Waco"], "column 2": [2000, 3000, 1450]},
    ),
    "year as a name, within the range of its values": (
        "Country,2020\nChad,15000\nPeru,300\n",
        {"Country": ["Chad", "Peru"], "2020": [15000, 300]},
    ),
    "year with a footnote flag as a name": (
        "c,2020,2021 (p)\nPeru,2100,1900\nChad,1800,2300\n",
        {"c": ["Peru", "Chad"], "2020": [2100, 1800], "2021 (p)": [1900, 2300]},
    ),
    "metadata rows for one series": (
        "Title,CPI\nCDID,D7G7\nPreUnit,\nUnit,%\nReleased,17-01-2024\nNotes,\n1989,5.2\n1990,7\n",
        {"Title": [1989, 1990], "CPI": [5.2, 7]},
    ),
    "metadata rows for several series": (
        "Label;a;b\nid;1759970;1759971\nPeriod;;\n2022;1.5;2\n2023;2.5;3\n",
        {"Label": [2022, 2023], "a": [1.5, 2.5], "b": [2, 3]},
    ),
    "label Blank in the first data row": (
        "c,a\nBlank,NA\n1,2\n2,4\n3,6\n",
        {"c": [None, 1, 2, 3], "a": [None, 2, 4, 6]},
    ),
    "spectrum": (
        "User: lab\nPixels in Spectrum: 2\n>>>>>Begin Spectral Data<<<<<\n340\t1.5\n341\t2\n",
        {"column 1": [340, 341], "column 2": [1.5, 2]},
    ),
    "ARFF": (
        "@attribute a numeric\n@attribute c {x,y}\n@data\n1,x\n2,y\n3,x\n",
        {"column 1": [1, 2, 3], "column 2": ["x", "y", "x"]},
    ),
    "merged groups": (
        "id,Men,,Women,\n,n,age,n,age\n1,2,3,4,5\n",
        {"id": [1], "Men n": [2], "Men age": [3], "Women n": [4], "Women age": [5]},
    ),
    "pandas MultiIndex columns": (
        ",x,x,y\n,mean,std,mean\ng,,,\na,1,2,5\nb,3,4,6\n",
        {"g": ["a", "b"], "x mean": [1, 3], "x std": [2, 4], "y": [5, 6]},
    ),
    "unnamed row counter before labels": (
        ",a,b\n1,x,u\n2,y,v\n",
        {"a": ["x", "y"], "b": ["u", "v"]},
    ),
    "only the numeric column is named": (
        ",,a\nAl,x,1\nBo,y,2\n",
        {"column 1": ["Al", "Bo"], "column 2": ["x", "y"], "a": [1, 2]},
    ),
    "merged years above names": (
        ",2020,,2021,\nc,n,m,n,m\nAl,1,2,3,4\nBo,5,7,6,9\n",
        {"c": ["Al", "Bo"], "2020 n": [1, 5], "2020 m": [2, 7], "2021 n": [3, 6], "2021 m": [4, 9]},
    ),
    "years below a repeated name": (
        "c,n,n,n\n,2020,2021,2022\nAl,1,2,3\nBo,5,7,6\n",
        {"c": ["Al", "Bo"], "n 2020": [1, 5], "n 2021": [2, 7], "n 2022": [3, 6]},
    ),
    "labelled years above distinct names": (
        "y,2020,2021,2022\nc,a,b,d\nAl,1,2,3\nBo,5,7,6\nCy,4,9,8\n",
        {"c": ["Al", "Bo", "Cy"], "a": [1, 5, 4], "b": [2, 7, 9], "d": [3, 6, 8]},
    ),
    "footer of text in every numeric column": (
        "a,b\n1,2\n3,5\n7,9\nChecked,Dee\n",
        {"a": [1, 3, 7], "b": [2, 5, 9]},
    ),
    "footer with a number below a rule": (
        "a,b\n1,2\n3,5\n7,9\n-----\nChecked,7\n",
        {"a": [1, 3, 7], "b": [2, 5, 9]},
    ),
    "second table with no empty row above": (
        "a,b,c\n1,2,3\n5,7,6\n4,9,8\nu,v,w\n2,2,1\n3,1,1\n",
        {"a": [1, 5, 4], "b": [2, 7, 9], "c": [3, 6, 8]},
    ),
    "blank first header cell": (",a\nAl,1\nBo,2\n", {"column 1": ["Al", "Bo"], "a": [1, 2]}),
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_variant_matches_plain_csv(variant):
    assert read_columns(TABLE_VARIANTS[variant]) == TABLE_COLUMNS


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_passing_detected_settings_reproduces_table(variant):
    text = TABLE_VARIANTS[variant]
    detected = read_content(text).reading
    columns = read_columns(
        text,
        encoding=detected.encoding,
        separator=detected.separator,
        decimal=detected.decimal,
        header_row=detected.header_row,
    )
    assert columns == TABLE_COLUMNS


@pytest.mark.parametrize("case", LAYOUT_CASES)
def test_detected_layout_gives_expected_columns(case):
    text, expected = LAYOUT_CASES[case]
    assert read_columns(text) == expected


@pytest.mark.parametrize(
    ("header", "expected_names"),
    [
        ("Body weight Brain weight", ["Body weight", "Brain weight"]),
        ("time (s) distance (sq m)", ["time (s)", "distance (sq m)"]),
        ("t / s  v / mV", ["t / s", "v / mV"]),
        ("hours studied, exam score", ["hours studied", "exam score"]),
        ("# Age Blood pressure", ["Age", "Blood pressure"]),
        ("age total cost", ["column 1", "column 2"]),
        ("#   monthly\n#   average", ["column 1", "column 2"]),
    ],
)
def test_multiword_names_align_with_space_separated_columns(header, expected_names):
    """If the words cannot be grouped into one name per column, default names are used."""
    first_name, second_name = expected_names
    columns = read_columns(header + "\n1 50\n2 55\n3 65\n")
    assert columns == {first_name: [1, 2, 3], second_name: [50, 55, 65]}


@pytest.mark.parametrize(
    ("text", "expected_note"),
    [
        ("age total cost\n1 5\n2 6\n", "cannot be matched to the 2 columns"),
        ("Smith,2000\nJones,3\nLee,4\n", "numbers were taken for names"),
    ],
)
def test_ambiguous_header_is_reported_in_notes(text, expected_note):
    assert any(expected_note in note for note in read_content(text).notes)


def test_frame_is_indexed_by_file_row_number():
    table = read_content('Title\n\na,b\n1,"x\ny"\n\n2,z\na,b\n3,z\n')
    assert table.frame.index.tolist() == [4, 6, 8]
    assert table.frame.index.name == "row"
    assert table.reading.header_row == 3
    assert read_content("1,2\n3,4\n").frame.index.tolist() == [1, 2]
    assert read_content("sep=;\na;b\n1;2\n").frame.index.tolist() == [3]


def test_notes_list_every_skipped_row():
    text = "Results\n" + HEADER + ",cm,kg\n" + ROWS + "Total,8,75\nSource: us\n"
    assert read_content(text).notes == (
        "The text's encoding is UTF-8.",
        "Columns are separated by commas.",
        'Skipped row 1: text above the table ("Results").',
        "The header is row 2.",
        'Skipped row 3: units ("cm, kg").',
        'Skipped row 8: text below the table ("Source: us").',
        'Skipped row 7: a summary of other rows ("Total 8 75").',
    )


def test_footnote_and_appendix_share_one_note():
    notes = read_content(TABLE + "* provisional\n\nSource: us\n").notes
    assert notes[-1] == 'Skipped rows 5 and 7: text below the table ("* provisional").'


def test_row_with_extra_cells_is_skipped_and_reported():
    table = read_content(TABLE + "Lee, Al,3,4\nDee,5,6\nEd,7,8\n")
    assert table.frame.index.tolist() == [2, 3, 4, 6, 7]
    assert any("row 5: more than the table's 3 cells" in note for note in table.notes)


def test_header_row_option_overrides_detection():
    assert read_columns("1,2\n3,4\n5,6\n", header_row=2) == {"3": [5], "4": [6]}
    headerless_columns = read_columns("a,b\nc,d\n", header_row=0)
    assert headerless_columns == {"column 1": ["a", "c"], "column 2": ["b", "d"]}
    assert read_columns("a b c d\n" * 3000 + TABLE, header_row=3001) == TABLE_COLUMNS
    second_table = read_content(TABLE_VARIANTS["second table"], header_row=7)
    assert list(second_table.frame) == ["city", "people", "area"]


def test_transpose_option_swaps_rows_and_columns():
    table = read_content("Results\nname,Ann,Bob,Cy\nx,1.5,2.5,4\ny,10,20,45\n", transpose=True)
    assert to_lists(table) == TABLE_COLUMNS
    assert table.frame.index.tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ("", {}, "empty"),
        (" \n,,\n", {}, "every cell is empty"),
        ("a,b\n", {}, "no rows of data from row 2"),
        (TABLE, {"header_row": 9}, "header_row=9 is an empty row or is past the end"),
        (TABLE, {"header_row": -1}, "header_row=-1 is not allowed: expected an integer from 0"),
        (TABLE, {"separator": "ab"}, "separator='ab' is not allowed: expected one character"),
        (TABLE, {"decimal": ";"}, r"decimal=';' is not allowed: expected one of '\.', ','"),
        (TABLE, {"types": {"x": "float"}}, "types='float' is not allowed as the type of 'x'"),
        (TABLE, {"encoding": "rot13"}, "encoding='rot13' is not allowed"),
        (b"a,b\n1,2\n\xe9,3\n", {"encoding": "utf-8"}, "not utf-8 text at line 3"),
        ("<!DOCTYPE html>\n<table>", {}, "web page"),
        ('[{"a": 1}]', {}, "JSON"),
        (b"%PDF-1.4\n\x00\x01\xff", {}, "application/pdf"),
    ],
)
def test_invalid_file_or_option_raises_error_with_cause(content, options, expected_message):
    with pytest.raises(DataError, match=expected_message):
        read_content(content, **options)
