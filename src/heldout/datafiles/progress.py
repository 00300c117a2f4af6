"""A progress bar on standard error, for work that takes more than a second on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def track_progress(
    description: str, unit: str, total: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Yield a function that is called with each count of finished units."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, unit=f" {unit}", total=total, unit_scale=True, delay=1, leave=False) as bar:
        yield bar.update
