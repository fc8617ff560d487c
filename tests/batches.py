"""Small batch files, and what came of them."""

import csv

QUICK = """
out = "out"
[edit]
model = "pocket"
preset = "preview"
size = 32
views = 3
together.steps = 2
[train]
steps = 20
size = 32
max_splats = 300
lpips = false
[evaluate]
size = 32
views = 8
clip_model = "off"
iqa_model = "off"
"""


def scene(name, source, *prompts, extra=""):
    kind = "ply" if source.endswith(".ply") else "data"
    edits = "".join(f"[[scene.edit]]\nprompt = '{prompt}'\n" for prompt in prompts)
    return f"[[scene]]\nname = '{name}'\n{kind} = '{source}'\n{extra}\n{edits}"


def rows(out):
    with (out / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def stamps(out):
    """When each result was written."""
    return {file: file.stat().st_mtime_ns for file in out.glob("*/*") if file.suffix in (".ply", ".json")}
