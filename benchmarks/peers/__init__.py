"""Other tools, each run in a venv of its own so that its dependencies stay out of ours."""

import json
import subprocess
import venv
from pathlib import Path
from typing import Any

_REQUIREMENTS = {"rectools": ["torch==2.13.0", "rectools[torch]==0.19.*"], "feast": ["feast[redis]==0.68.*"]}
_FOLDER = Path(__file__).parent


def install(peer: str) -> Path:
    home = _FOLDER.parents[1] / ".venv-peers" / peer
    if not (home / "installed").exists():
        venv.create(home, with_pip=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *_REQUIREMENTS[peer]], check=True)
        (home / "installed").touch()
    return home / "bin/python"


def run(peer: str, *arguments: object) -> dict[str, Any]:
    output = subprocess.check_output([install(peer), _FOLDER / f"run_{peer}.py", *map(str, arguments)], text=True)
    return json.loads(output.splitlines()[-1])
