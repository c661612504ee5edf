"""Run every benchmark in turn. Each prints its tables in Markdown."""

import subprocess
import sys
from pathlib import Path

from common import options

HELPERS = {
    "all",
    "common",
    "detection_cases",
    "inla_cases",
    "niches",
    "radius_cases",
    "studies",
    "worlds",
}

if __name__ == "__main__":
    flags = ["--quick"] if options(__doc__).parse_args().quick else []
    failed = []
    for script in sorted(Path(__file__).parent.glob("*.py")):
        if script.stem not in HELPERS:
            print(f"\n# {script.name}", flush=True)
            if subprocess.run([sys.executable, script, *flags], check=False).returncode:
                failed.append(script.name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
