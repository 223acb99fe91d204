"""`python -m ricci` reports what ricci finds, and `python -m ricci compile` fills the disk cache."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ricci._commands import precompile, report


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else list(words)
    return precompile.main(words[1:]) if words[:1] == ["compile"] else report.main(words)


if __name__ == "__main__":
    sys.exit(main())
