"""Takes tables of layers through the program that CPU_BENCH names, and its JSON through results/write.py."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

PROGRAM = Path(os.environ["CPU_BENCH"]).resolve()
WRITE = Path(__file__).resolve().parents[1] / "results" / "write.py"

HEADER = "name,op,batch,in,out,size,kernel,stride,padding,output_padding,dilation,groups"
LAYER = "up,conv_transpose,1,4,4,5x6,3,2,1,1,1,1"


class Layers(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_here(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=self.folder, capture_output=True, encoding="utf-8", check=False)

    def run_table(self, table: str | bytes, *flags: str) -> subprocess.CompletedProcess[str]:
        (self.folder / "my table.csv").write_bytes(table.encode() if isinstance(table, str) else table)
        return self.run_here(PROGRAM, "--layers=my table.csv", *flags)

    def test_tables_load_as_they_are_saved(self) -> None:
        plain = f"{HEADER}\n{LAYER}\n"
        expected = self.run_table(plain, "--benchmark_list_tests").stdout
        self.assertIn("cpu/layers/transposed_up_f32_last_1t/tenweld/", expected)
        for table in (
            "\ufeff" + plain.replace("\n", "\r\n"),
            plain.replace("\n", "\r").rstrip(),
            f"\n{HEADER}\n \n,,,\n{LAYER},\n\n",
            plain.replace(",", " , ").replace("5x6", "5 X 6"),
            plain.replace(",", ";"),
            plain.replace(",", "\t"),
            "\n".join(", ".join(f'"{field}"' for field in line.split(",")[::-1]) for line in (HEADER.upper(), LAYER)),
            f'{HEADER},notes\n{LAYER},"two\nlines, and a comma"',
        ):
            with self.subTest(table):
                self.assertEqual(self.run_table(table, "--benchmark_list_tests").stdout, expected)

    def test_a_mistake_is_named_with_its_line(self) -> None:
        for line, cause in (
            (LAYER, "line 2 has the same name"),
            (",conv,1,4,4,9,3,1,0,0,1,1", "the name is empty"),
            ("caf\xe9,conv,1,4,4,9,3,1,0,0,1,1", "the name is not UTF-8"),
            ('"a\nb",conv,1,4,4,9,3,1,0,0,1,1', "the name has a line break"),
            ('"a,conv,1,4,4,9,3,1,0,0,1,1', "a quote is never closed"),
            ('"a"b,conv,1,4,4,9,3,1,0,0,1,1', "there is text after a closing quote"),
            ("a,pool,1,4,4,9,3,1,0,0,1,1", "op must be"),
            ("a,conv,1,4,4,9,3,1,0,0,1", "the line ends before its groups"),
            ("a,conv,1,4,4,9,3,1,0,0,1,1,1", "there are more fields"),
            ("a,conv,1,4,4,9,3,0,0,0,1,1", "stride must be"),
            ("a,conv,1,4,4,9,1x7,1,0,0,1,1", "kernel must be"),
            ("a,conv,1,4,4,9x,3,1,0,0,1,1", "each extent"),
            ("a,conv,1,4,4,9x9x9x9,3,1,0,0,1,1", "size must have"),
            ("a,conv,1,4,6,9,3,1,0,0,1,4", "groups must divide"),
            ("a,conv,1,4,4,9,3,1,0,0,5,1", "the dilated kernel is longer"),
            ("a,conv,1,4,4,9,3,2,0,1,1,1", "output_padding must be 0"),
            ("a,conv_transpose,1,4,4,9,3,2,0,2,1,1", "output_padding must be less"),
            ("a,conv_transpose,1,4,4,1,3,2,2,0,1,1", "the padding leaves no result"),
            ("a,conv,9999999,9999999,4,9999999,1,1,0,0,1,1", "the input, weights and result must"),
        ):
            with self.subTest(line):
                done = self.run_table(f"{HEADER}\r\n{LAYER}\r\n\r\n{line}\r\n".encode("latin-1"))
                self.assertEqual(done.returncode, 1)
                self.assertIn(f"my table.csv:4: {cause}", done.stderr)

    def test_what_is_no_table_is_named(self) -> None:
        self.assertIn(":1: the table has no layers", self.run_table("").stderr)
        self.assertIn(":1: the header has no column name", self.run_table(LAYER).stderr)
        self.assertIn(":1: this is UTF-16", self.run_table(HEADER.encode("utf-16")).stderr)
        self.assertIn("absent.csv: No such file", self.run_here(PROGRAM, "--layers=absent.csv").stderr)
        self.assertIn("the seed must be", self.run_here(PROGRAM, "--layers=random:x").stderr)

    def test_a_seed_always_gives_the_same_layers(self) -> None:
        table = self.run_here(PROGRAM, "--layers=random:1", "--benchmark_list_tests").stderr
        self.assertEqual(len(table.splitlines()), 41)
        self.assertEqual(hashlib.sha256(table.encode()).hexdigest()[:16], "aa10b5ca04e5a0d0")

    def test_layers_agree_with_the_peer_and_names_stay_text(self) -> None:
        name = 'a/b|`c` <d> & "é", %s\\['
        quoted = '"' + name.replace('"', '""') + '"'
        table = f"{HEADER}\n{quoted},conv,2,4,6,9x12,3,2,1,0,2,2\n{quoted},conv_transpose,2,4,6,7,3,2,1,1,2,2\n"
        quickly = ["--benchmark_repetitions=1", "--benchmark_filter=_1t/", "--benchmark_out=run.json"]
        done = self.run_table(table, *quickly)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn(f"cpu/layers/ordinary_{name}_f32_first_1t", done.stdout)

        # A peer that is always there, and twice as slow.
        report = json.loads((self.folder / "run.json").read_text(encoding="utf-8"))
        ours = [run for run in report["benchmarks"] if "/tenweld/" in run["run_name"]]
        twice = [
            run | {"run_name": run["run_name"].replace("/tenweld/", "/peer/"), "real_time": 2 * run["real_time"]}
            for run in ours
        ]
        (self.folder / "run.json").write_text(json.dumps(report | {"benchmarks": ours + twice}))
        (self.folder / "results.md").write_text("old\n## Compile time\nkept\n")
        slower = [run | {"real_time": 4 * run["real_time"]} for run in ours]
        (self.folder / "portable.json").write_text(json.dumps(report | {"benchmarks": slower}))
        written = self.run_here(sys.executable, "-B", WRITE, "run.json", "--portable=portable.json", "--into=.")
        self.assertEqual(written.stderr, "")

        page = (self.folder / "results.md").read_text(encoding="utf-8")
        escaped = name.replace("|", "\\|")
        self.assertIn(f"| CPU: layers, ordinary | 2 | 0 | 2.00 | 2.00 | 2.00 | `` ordinary_{escaped}_f32_", page)
        self.assertIn("| CPU: portable layers, ordinary | 2 | 2 | 0.500 |", page)
        self.assertTrue(page.startswith("# Results") and page.endswith("\n## Compile time\nkept\n"))
        self.assertIn(name, "".join(ElementTree.parse(self.folder / "speed.svg").getroot().itertext()))

        self.assertEqual(self.run_here(sys.executable, "-B", WRITE, "--into=.").stderr, "")
        again = (self.folder / "results.md").read_text(encoding="utf-8")
        self.assertIn("| CPU: portable layers, transposed | 2 | 2 | 0.", again)
        self.assertIn(escaped, again)


if __name__ == "__main__":
    unittest.main()
