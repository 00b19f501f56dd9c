"""A file's format, from how it starts. Those that lexjax does not read are refused by name."""

import re

GZIP = b"\x1f\x8b"
ARFF = re.compile(r"(\s*+%.*+)*+\s*+@(relation|attribute)\s", re.IGNORECASE)
FASTTEXT = re.compile(r"\s*+(.*?[ \t])?__label__\S")
JSON_ARRAY = re.compile(r"\s*\[\s*(\{|\]\s*$)")
JSON_LINES = re.compile(r'(\s*+(#|//|```).*+)*+\s*\{\s*["}]')

_BINARY = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls"}
_EXPORT, _UNPACK = "Export the table as CSV or Parquet.", "Unpack it first."
# Where a text could start with the same letters, a NUL must follow.
_FOREIGN_BYTES = {
    rb"BZh[1-9]1AY&SY": ("compressed with bzip2", _UNPACK),
    rb"\xfd7zXZ\0": ("compressed with xz", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    rb"\x04\x22\x4d\x18": ("compressed with LZ4", _UNPACK),
    rb"7z\xbc\xaf": ("a 7-Zip archive", _UNPACK),
    rb"Rar!\x1a\x07": ("a RAR archive", _UNPACK),
    rb".{256}\0ustar": ("a tar archive", _UNPACK),
    rb"%PDF-\d": ("a PDF document", _EXPORT),
    rb"\{\\rtf1": ("an RTF document", "Save it as plain text."),
    rb"SQLite format 3\0": ("an SQLite database", _EXPORT),
    rb".{8}DUCK.\0": ("a DuckDB database", _EXPORT),
    rb"\0\x01\0\0Standard (Jet|ACE) DB": ("an Access database", _EXPORT),
    rb"ARROW1\0|FEA1\0|\xff{4}..\0\0\x10\0": ("an Arrow or Feather file", _EXPORT),
    rb"ORC[\0-\x1f].*\0": ("an ORC file", _EXPORT),
    rb"Obj\x01": ("an Avro file", _EXPORT),
    rb"MATLAB \d\.\d MAT-file": ("a MATLAB file", _EXPORT),
    rb"\x89HDF\r\n": ("an HDF5 file", _EXPORT),
    rb"\x93NUMPY": ("a NumPy array", "Pass the array to LexClassifier in Python."),
    rb"\x80[\x02-\x05]": ("a Python pickle", _EXPORT),
    rb"(RDX[23]\n)?X\n\0\0\0": ("an R data file", _EXPORT),
    rb"\$FL[23]@": ("an SPSS file", _EXPORT),
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0": ("a Stata file", _EXPORT),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": ("a SAS file", _EXPORT),
    rb'.{6}\0\0\{"': ("a safetensors file, as a model is", "Check the order of the files."),
}
_COMMENTS = r"(?:\s*+[#!].*+)*+\s*+"
# Each of these could be split into cells, and would make a nonsensical table or tree.
_FOREIGN_TEXTS = {
    r"\s*<[?!\w][\s\S]*?<(rdf:RDF|Ontology)\b": "RDF/XML, such as OWL",
    r"\s*<((?i:\?xml|!doctype|!--|html)|\w+[^<>\n]*>\s*<[\w!])": "XML or a web page",
    r'\s*\[?\s*\{\s*"@(context|graph|id)"': "RDF in JSON-LD",
    _COMMENTS + r"(Prefix|Ontology)(\(|: )": "an OWL ontology",
    r"(\s*+(--.*+|/\*.*+))*+\s*+((?i:create table|insert into|drop table) \S+\s*[(;vVnNeEiI]|"
    r"BEGIN TRANSACTION;|PRAGMA \w+=|SET \w+ ?=)": "an SQL dump",
    r"(%YAML.*\n)?(---\n)?(\w+:\n)? *- \w+: .*\n +\w+:": "YAML",
    r"[-+\d.,]+( qid:\d+)?( \d+:[-+\d.eE]+)+ *\n": "in the LIBSVM format",
    r"\s*.*\|.*\n\|? *:?-{3,}:? *\|[-:| ]*\n": "a Markdown table",
    r"(?i)\s*#nexus\b": "a NEXUS file",
    r"\s*(\[[^\]]*\]\s*)?\((\s*\(|[^()\n]*,[^;]*\)[^;\n]*;\s*(\(|$)|\s*\n)": "a Newick tree",
    _COMMENTS + r"(strict\s+)?(di)?graph\b[^{\n]*\s*\{": "a Graphviz graph",
    r"\s*((graph|flowchart)\s+(TD|TB|BT|LR|RL)\b|graph\s*\[)": "a Mermaid or GML graph",
    r"!(gaf|gpa|gpad)-version": "a file of gene annotations",
    r"version https://git-lfs": "a Git LFS pointer, and not the file itself",
}
# By a part that such a zip archive has.
_FOREIGN_ARCHIVES = {
    r"content\.xml": "an OpenDocument file, such as .ods",
    r"xl/workbook\.bin": "an .xlsb workbook",
    r"word/document\.xml": "a Word document",
    r"Index/Document\.iwa": "an Apple Numbers or Pages document",
    r".*\.npy": "a NumPy .npz archive",
}


def binary_format(start: bytes) -> str | None:
    """The format of a file that starts as "parquet", "xlsx" or "xls" does."""
    return next((format for magic, format in _BINARY.items() if start.startswith(magic)), None)


def check_bytes(name: str, start: bytes) -> None:
    """Refuse a file that starts as some format does which is not text."""
    if format := binary_format(start):
        kind = "a Parquet file" if format == "parquet" else "a zip archive or an Excel workbook"
        raise ValueError(f"{name} is {kind}, not text. Save it as CSV.")
    for pattern, (kind, fix) in _FOREIGN_BYTES.items():
        if re.match(pattern, start, re.DOTALL):
            raise ValueError(f"{name} is {kind}, which lexjax does not read here. {fix}")


def foreign_text(start: str) -> str | None:
    """The name of the format of a text that starts so, if lexjax does not read it."""
    found = (kind for pattern, kind in _FOREIGN_TEXTS.items() if re.match(pattern, start[:4096]))
    return next(found, None)


def check_archive(parts: list[str]) -> None:
    """Refuse a zip archive with these parts unless it is an xlsx workbook."""

    def has(pattern: str) -> bool:
        return any(re.fullmatch(pattern, part) for part in parts)

    if not has(r"xl/workbook\d*\.xml"):
        for pattern, kind in _FOREIGN_ARCHIVES.items():
            if has(pattern):
                raise ValueError(f"It is {kind}, which lexjax does not read. Save it as CSV.")
        raise ValueError(f"It is a zip archive, but not an xlsx workbook. {_UNPACK}")
