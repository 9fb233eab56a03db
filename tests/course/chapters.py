"""Holds the course to its sources and its programs: chapters.py text|run CHAPTER...

A chapter's fenced blocks are of four kinds.

  ```c PATH     Lines of that file, in order. Indentation is free.
  ```console    Commands after "$ ", each followed by what it prints. "(exit status N)" ends one that fails.
  ```diff PATH  One change to that file, which holds for the next console block.
  ```text       A drawing, which is not checked.

In the first two, a line "..." stands for any lines, and a figure after "~" is one that varies.
`text` checks what needs no run. `run` runs the commands, in the working folder.
"""
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TWILL_BUILD_DIR", ROOT / "build")).resolve()


class Untrue(Exception):
    pass


def blocks(chapter):
    """Each block's line number, kind, path and lines."""
    text = chapter.read_text()
    for block in re.finditer(r"^( *)```(\w*) ?(\S*)\n(.*?)^ *```$", text, re.M | re.S):
        indent, kind, path, body = block.groups()
        yield text.count("\n", 0, block.start()) + 1, kind, path, [line[len(indent):] for line in body.splitlines()]


def squeezed(lines):
    return [" ".join(line.split()) for line in lines if line.strip()]


def require_match(quoted, actual):
    pattern = ""
    for line in squeezed(quoted):
        fixed_parts = map(re.escape, re.split(r"~\d(?:[\w.]*\w)?", line))
        pattern += r"(?:.*\n)*?" if line == "..." else r"\S+".join(fixed_parts) + "\n"
    if not re.fullmatch(pattern, "".join(line + "\n" for line in squeezed(actual.splitlines()))):
        present = squeezed(actual.splitlines())
        absent = [line for line in squeezed(quoted) if line not in present and line != "..." and "~" not in line]
        raise Untrue("these lines are not there:\n" + "\n".join(absent) if absent else "the lines do not match")


def changed(path, diff):
    text = (ROOT / path).read_text()
    old, new = ([line[1:].strip() for line in diff if line[0] in signs] for signs in ("- ", "+ "))
    text, count = re.subn(r"\s*".join(map(re.escape, old)), lambda _: "\n".join(new), text)
    if count != 1:
        raise Untrue(f"the change fits {path} in {count} places")
    return text


def run_session(lines, tree, environment):
    for session in re.split(r"^\$ ", "\n".join(lines), flags=re.M)[1:]:
        command, *quoted = session.splitlines()
        script = re.sub(r"(?<!\S)(?=examples/|tests/)", '"$0"/', command)
        result = subprocess.run(["timeout", "600", "bash", "-c", script, tree], text=True, env=environment,
                                stdin=subprocess.DEVNULL, capture_output=True)
        output = result.stdout + (f"(exit status {result.returncode})" if result.returncode else "")
        try:
            if result.returncode and not quoted[-1].startswith("(exit status"):
                raise Untrue("it failed")
            require_match(quoted, output)
        except Untrue as error:
            raise Untrue(f"{command}: {error}\nIt printed:\n{output}\n{result.stderr[-2000:]}") from None


def run_changed(lines, path, text):
    """In a copy of the tree. Only the checker's engine, which is slow to build, is shared with the real build."""
    tree = Path("tree").resolve()
    if not tree.exists():
        for folder in "examples/common", "examples/lessons", "tests/model":
            shutil.copytree(ROOT / folder, tree / folder)
        shutil.copy(ROOT / "examples/run", tree / "examples")
        (tree / "include").symlink_to(ROOT / "include")
        (tree / "build").mkdir()
        (BUILD / "model").mkdir(parents=True, exist_ok=True)
        (tree / "build/model").symlink_to(BUILD / "model")
    (tree / path).write_text(text)
    try:
        run_session(lines, tree, dict(os.environ, TWILL_BUILD_DIR=str(tree / "build"), CFLAGS="-O0 -DTWILL_SIMD=0"))
    finally:
        shutil.copy(ROOT / path, tree / path)


def check(chapter, running):
    good, change = True, None
    for number, kind, path, lines in blocks(chapter):
        try:
            if kind == "c" and path:
                require_match(["...", *lines, "..."], (ROOT / path).read_text())
            elif kind == "diff" and path:
                change = path, changed(path, lines)
            elif kind == "console" and lines[0].startswith("$ "):
                pending, change = change, None
                if running and pending:
                    run_changed(lines, *pending)
                elif running:
                    run_session(lines, ROOT, None)
            elif kind != "text":
                raise Untrue("a block that cannot be checked")
        except Untrue as error:
            print(f"{chapter}:{number}: {error}", file=sys.stderr)
            good = False
    return good


if __name__ == "__main__":
    results = [check(Path(name), sys.argv[1] == "run") for name in sys.argv[2:]]
    sys.exit(0 if results and all(results) else 1)
