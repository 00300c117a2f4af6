"""The process of one trial."""

import sys
from pathlib import Path

from heldout.measuring.trial import main

main(Path(sys.argv[1]))
