"""Writes under each .pxi file's header what it takes from the others: python tools/uses.py

Names from base/ are left out, since every file has those.
"""

import re
import textwrap
from pathlib import Path

KERNELS = Path(__file__).parents[1] / "src/hyperkernels/_kernels"
DEFINITIONS = re.compile(
    r"^c?p?def (?:struct|class|enum) (\w+)"  # types
    r"|^ctypedef fused (\w+)"
    r"|^c?p?def [^(\n]*?(\w+)\("  # functions
    r"|^    (?:const \w+ )?([A-Z][A-Z_0-9]+)\b(?! \w)",  # constants
    re.MULTILINE,
)
USES = re.compile(r"^#\n# Uses:\n(?:#   .*\n)*", re.MULTILINE)


def code_of(text):
    return re.sub(r'""".*?"""|#[^\n]*', "", text, flags=re.DOTALL)


def updated_files():
    """Each file's path and its up-to-date text."""
    homes = {}
    for name in re.findall(r'^include "(.*)"', (KERNELS / "core.pyx").read_text(), re.MULTILINE):
        text = USES.sub("", (KERNELS / name).read_text())
        code, taken = code_of(text), {}
        for match in DEFINITIONS.finditer(code):
            homes[match[match.lastindex]] = name
        local = set(re.findall(r"^    c?p?def [^(\n]*?(\w+)\(", code, re.MULTILINE))
        # A function counts only where it is called, since a variable may share its name.
        for word in sorted(set(re.findall(r"(?<![.\w])([A-Z]\w+|\w+(?=\())", code)) - local):
            home = homes.get(word, name)
            if home != name and (name.startswith("base/") or not home.startswith("base/")):
                taken.setdefault(home.removesuffix(".pxi"), []).append(word)
        lines = [
            textwrap.fill(
                f"{home}: {' '.join(words)}", 100, initial_indent="#   ", subsequent_indent="#     "
            )
            for home, words in sorted(taken.items())
        ]
        header, _, body = text.partition("\n\n")
        uses = "\n#\n# Uses:\n" + "\n".join(
            lines or ["#   nothing" + " beyond base/" * (name[:5] != "base/")]
        )
        yield KERNELS / name, f"{header}{uses}\n\n{body}"


if __name__ == "__main__":
    for path, text in updated_files():
        if path.read_text() != text:
            path.write_text(text)
