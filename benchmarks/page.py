"""Run the benchmarks, and put their tables in docs/benchmarks.md.

    python benchmarks/page.py --corpus texts.jsonl --data FOLDER [PATTERN ...]

The page names each command in a comment above its tables. A pattern, such as `lsa.py`, picks the
commands that contain it. All of them take some two hours and 25 GB of temporary disk.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import verdict

FOLDER = Path(__file__).resolve().parent
PAGE = FOLDER.parent / "docs/benchmarks.md"
BLOCK = r"(<!-- ({}) -->\n\n).*?(<!-- end -->)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", default=[""])
    parser.add_argument("--corpus", required=True, help="JSON Lines with a `text` field")
    parser.add_argument("--data", default=os.environ.get("RITZ_DATA"), help="as RITZ_DATA")
    options, met = parser.parse_args(), {}
    temporary = tempfile.TemporaryDirectory()
    places = {"CORPUS": options.corpus, "TEMP": temporary.name}
    environment = os.environ | ({"RITZ_DATA": options.data} if options.data else {})
    for command in re.findall(r"<!-- (\w+\.py.*?) -->", PAGE.read_text("utf-8")):
        if not any(pattern in command for pattern in options.patterns):
            continue
        script, *words = (places.get(word, word) for word in shlex.split(command))
        print(command, file=sys.stderr)
        run = subprocess.run(
            [sys.executable, FOLDER / script, *words],
            stdout=subprocess.PIPE,
            env=environment,
            encoding="utf-8",
        )
        met[command] = run.returncode == 0
        if run.stdout:
            tables = run.stdout.strip().replace("\\", r"\\")
            block = re.compile(BLOCK.format(re.escape(command)), re.DOTALL)
            PAGE.write_text(block.sub(rf"\g<1>{tables}\n\n\g<3>", PAGE.read_text("utf-8")), "utf-8")
    temporary.cleanup()
    return verdict(met)


if __name__ == "__main__":
    sys.exit(main())
