"""The program's process where there is no `fork`. The environment has already started its audit."""

import pickle
import sys
from pathlib import Path

from heldout.auditing.program import Runner
from heldout.auditing.shutdown import exit_process

program, content, prepare = pickle.loads(Path(sys.argv[1]).read_bytes())
if prepare:
    prepare()
exit_process(Runner(program, content).run().status)
