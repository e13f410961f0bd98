#!/usr/bin/env python3
"""Holds docs/reference.md to the headers. With --write, it brings the page's signatures up to date.

Each `###` heading of the page lists names, and the block below it has their declarations. Every public name must be in
one heading, and every entry with a function must say what it throws and whether it waits.
"""

import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/reference.md"
WIDTH = 120
PRIVATE_NAMESPACES = re.compile(r"\b(detail|impl)\b")
# Members that are public only for the ops.
PRIVATE_MEMBERS = re.compile(
    r"^(static_assert|friend (class|struct))|= delete;|unwatched_|storage_ptr|weight_forms"
    r"|leaf_table|term_type|char\* op|\b(check_has_elements|offset_of|term|table)\("
)
TEMPLATE_HEAD = re.compile(r"template <(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*> ")
CONDITION = r"(?:\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|[\w:]+<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>)"
CONSTRAINT = re.compile(rf"^requires ?{CONDITION}(?: (?:&&|\|\|) {CONDITION})* ")


def preprocessed() -> str:
    """All headers as nvcc sees them, without the system's."""
    texts = {
        f"tenweld/{path.relative_to(ROOT / 'include/tenweld')}": path.read_text()
        for path in sorted(ROOT.glob("include/**/*.hpp"))
    }
    graph = {name: re.findall(r'#include "(tenweld/.*)"', text) for name, text in texts.items()}
    whole = "".join(texts[name] for name in graphlib.TopologicalSorter(graph).static_order())
    whole = re.sub(r"(?m)^#(include|pragma once).*|__has_include\(.*?\)", lambda found: "" if found[1] else "1", whole)
    command = [
        "g++",
        "-std=c++20",
        "-E",
        "-P",
        "-w",
        "-D__CUDACC__",
        "-D__cpp_lib_mdspan",
        "-DDLPACK_MAJOR_VERSION=1",
        "-D__attribute__(x)=",
        "-x",
        "c++",
        "-",
    ]
    text = subprocess.run(command, input=whole, stdout=subprocess.PIPE, text=True, check=True).stdout
    text = re.sub(r"""(?m)^#.*|"(?:[^"\\\n]|\\.)*"|(?<!\w)'(?:[^'\\]|\\.)'|\[\[.*?\]\]""", "", text)
    text = re.sub(r"\binline (?!namespace)", "", text)
    text = re.sub(r"requires requires\(.*?\) \{.*?\}", "", re.sub(r"\s+", " ", text))
    return re.sub(r"\s+", " ", text).replace("( ", "(").replace("__host__ __device__", "TENWELD_HOST_DEVICE")


def declarations(text: str) -> Iterator[tuple[str, str | None]]:
    """Splits a scope into heads, each with its body if it has one."""
    start = depth = 0
    opening = -1
    for at, letter in enumerate(text):
        if letter == "{" and depth == 0:
            opening = at
        depth += (letter in "({") - (letter in ")}")
        head = text[start:opening].strip()
        if depth == 0 and letter == ";":
            yield text[start:at].strip(), None
            start = at + 1
        elif (
            depth == 0
            and letter == "}"
            and not re.match(r" ?[,{&|]", text[at + 1 : at + 3])
            and not is_initialiser(head)
        ):
            yield head, text[opening + 1 : at]
            start = at + 1


def bare(head: str) -> str:
    """A head without its template parameters and constraints."""
    return CONSTRAINT.sub("", TEMPLATE_HEAD.sub("", head))


def is_initialiser(head: str) -> bool:
    head = bare(head)
    return not re.search(r"\b(namespace|struct|class|extern)\b|\(", head) or bool(
        re.match(r"(concept|enum)\b|[^(]* = ", head)
    )


def name_of(head: str) -> str:
    head = bare(head)
    found = re.search(r"\b(?:struct|class|concept|using) (\w+)", head) or re.search(
        r"(operator[^(]+|\w+)(?:<\w+>)? ?(?:[({=]|$)", head
    )
    assert found, head
    return found[1].strip()


def wrapped(line: str, indent: str = "") -> list[str]:
    if len(indent + line) <= WIDTH:
        return [indent + line]
    head = TEMPLATE_HEAD.match(line)
    rest = line[head.end() :] if head else line
    constraint = CONSTRAINT.match(rest)
    parts = [head[0]] if head else []
    parts += ["  " + constraint[0], rest[constraint.end() :]] if constraint else [rest]
    rows: list[str] = []
    for part in parts:
        rows.append(indent)
        for piece in re.split(r"(?<=, )(?=const |[\w:]+&* \w)", part):
            if len(rows[-1] + piece) > WIDTH:
                rows.append(indent + "    ")
            rows[-1] += piece
    return [row.rstrip() for row in rows if row.strip()]


def signature(head: str) -> str:
    """A function or variable, without what only its definition needs."""
    head = re.sub(r"(\)(?: noexcept)?) : .*", r"\1", head)
    return (
        re.sub(
            r", class = impl::configuration|template <class = impl::configuration> |\b(detail|impl)::| (?=[,)])",
            "",
            head,
        )
        + ";"
    )


def members(head: str, body: str, indent: str) -> Iterator[str]:
    is_public = not bare(head).startswith("class")
    for member, inner in declarations(body):
        if access := re.match(r"(public|protected|private): ?", member):
            is_public, member = access[1] == "public", member[access.end() :]
        if is_public and member and not PRIVATE_MEMBERS.search(signature(member)):
            yield from described(member, inner, indent)


def described(head: str, body: str | None, indent: str = "") -> list[str]:
    if body is None or not re.match(r"(struct|class) ", bare(head)):
        return wrapped(signature(head), indent)
    opening = re.sub(r" : (public )?detail::\w+_base", "", head).replace("detail::", "")
    inner = list(members(head, body, indent + "  "))
    return [*wrapped(opening + " {", indent), *inner, indent + "};"] if inner else wrapped(opening + ";", indent)


def collect(text: str, inside: bool, found: dict[str, list[list[str]]]) -> None:
    for head, body in declarations(text):
        if body is not None and re.match(r"(inline )?namespace\b", head):
            if not PRIVATE_NAMESPACES.search(head):
                collect(body, inside or "tenweld" in head, found)
        elif (
            inside
            and head
            and not head.endswith("= delete")
            and (body is not None or not re.match(r"(class|struct) ", bare(head)))
        ):
            found[name_of(head)].append(described(head, body))


def block_of(overloads: list[list[str]]) -> Iterator[str]:
    """Leaves out the forms that only take a list in braces in place of a std::array."""
    takes_arrays = any("std::array<" in line for lines in overloads for line in lines)
    for lines in sorted(overloads, key=lambda own: (own[-1] != "};", len("".join(own)), own)):
        if not (takes_arrays and re.search(r"braced_list|no_axes", " ".join(lines)) and lines[-1] != "};"):
            yield from lines


def main() -> list[str]:
    public: dict[str, list[list[str]]] = defaultdict(list)
    collect(preprocessed(), False, public)
    faults: list[str] = []

    def renewed(entry: re.Match[str]) -> str:
        names = re.findall(r"`(.+?)`", entry["heading"])
        faults.extend(f"{name} is not public, or has two entries" for name in names if name not in public)
        block = "\n".join(line for name in names for line in block_of(public.pop(name, [])))
        if re.search(r"\w\(.*\)", block) and not ("**Throws**" in entry["text"] and "**Waits**" in entry["text"]):
            faults.append(f"the entry of {names[0]} must have **Throws** and **Waits**")
        return f"### {entry['heading']}\n\n```hpp\n{block}\n```\n\n{entry['text']}"

    old = PAGE.read_text()
    new = re.sub(r"(?ms)^### (?P<heading>[^\n]*)\n\n(?:```hpp\n.*?^```\n\n)?(?P<text>.*?)(?=^##|\Z)", renewed, old)
    faults.extend(f"{name} has no entry" for name in public)
    if "--write" in sys.argv:
        PAGE.write_text(new)
    elif new != old:
        faults.append("its signatures differ from the headers'; run .ci/reference.py --write")
    return [f"docs/reference.md: {fault}" for fault in faults]


if __name__ == "__main__":
    sys.exit("\n".join(main()) or None)
