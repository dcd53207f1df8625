import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline import shipped


class Airflow:
    """A real Airflow on SQLite, in processes of its own."""

    def __init__(self, home):
        self.home = home
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(shipped.DAGS),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        }

    def run(self, *command, site=None):
        environment = self.environment | ({"FEEDQUOTA_CONFIG": str(site.config)} if site else {})
        done = subprocess.run(list(map(str, command)), env=environment, cwd=self.home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"))
    airflow.run("airflow", "db", "migrate")
    return airflow.home


@pytest.fixture
def airflow(migrated_database, tmp_path):
    home = tmp_path / "airflow"
    shutil.copytree(migrated_database, home, ignore=shutil.ignore_patterns("airflow.cfg", "logs"))
    return Airflow(home)
