import csv
import io
import json
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from crisisbench.core.tables import Number, Table
from crisisbench.files.disk import bundled
from crisisbench.reporting.formats import as_markdown, table_files

NAMES = [
    "(a) first",
    r"\input{missing} \end{tabular} \\ ^^5c",
    "[1em] 100% $x_1^2$ & #3 ~ {",
    "*star* _under_ a_b **b** `code` ~~gone~~",
    "<script>a</script> | [link](x) ![i](y) &amp; https://example.org",
    '=SUM(1;2) "q" -- ---',
    "+1",
    "@cell",
    "-2;=3",
    "Mistral é ñ ß 通义 \N{GRINNING FACE}",
]
TABLE = Table(
    NAMES[2],
    ["Model", NAMES[5]],
    [[name, Number(-0.25, (-0.5, 0.125))] for name in NAMES] + [["unknown", None]],
    NAMES,
    caption=NAMES,
)
FILES = table_files(TABLE, "tab:names", None)


def test_markdown_shows_names_as_they_are():
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(as_markdown(TABLE))
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text"}
    texts = [part.content for part in parts]
    assert all(texts.count(name) >= 2 for name in NAMES)


def test_csv_has_no_formula_and_keeps_numbers():
    header, *rows = csv.reader(io.StringIO(FILES["csv"]))
    texts = [*header, *(row[0] for row in rows)]
    assert not [each for text in texts for each in text.split(";") if each[0] in "=+-@"]
    assert rows[0] == [NAMES[0], "-0.25", "-0.5", "0.125"]
    assert rows[-1] == ["unknown", "", "", ""]


def test_json_keeps_names_whole():
    assert [row["Model"] for row in json.loads(FILES["json"])["rows"]][:-1] == NAMES


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    committed = [path.read_text() for path in bundled("results", "tables").glob("*.tex")]
    assert committed
    body = "\\clearpage\n".join([FILES["tex"], *committed])
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{preamble}\n{body}\\end{{document}}\n", encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout
