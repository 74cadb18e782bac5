"""The progress bar that the extension module shows for long work."""

import sys
from typing import Any

from tqdm.auto import tqdm


class Bar:
    """One bar for each stage, on a terminal or in a notebook, and nothing elsewhere."""

    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def show(self, stage: str, done: int, total: int) -> None:
        if self._bar is None or self._bar.desc != stage or done < self._bar.n:
            self.close()
            self._bar = tqdm(
                desc=stage,
                total=total,
                initial=done,
                leave=False,
                bar_format="{desc} {bar} {percentage:3.0f}%, {remaining} left",
                disable=False if "ipykernel" in sys.modules else None,
            )
            # A disabled bar keeps no description.
            self._bar.desc = stage
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
