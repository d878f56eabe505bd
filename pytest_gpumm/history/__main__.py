"""`python -m pytest_gpumm.history FOLDER...` merges shards' results into this history."""

import argparse
import sys
from pathlib import Path

from ..errors import BadInput
from . import config, store


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m pytest_gpumm.history",
        description="Merge other machines' ASV results folders into this repository's.",
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    folders = parser.parse_args().folders
    try:
        config.require_asv()
        path, notes = config.find_or_write(Path.cwd())
        results = config.results_folder(path)
        notes.append(f"Merged {store.merge(results, folders)} results files into {results}.")
    except (BadInput, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 4
    print(*notes, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
