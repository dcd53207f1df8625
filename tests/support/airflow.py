import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from pipeline import shipped

WORKER = Path(__file__).with_name("airflow_worker.py")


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

    def run_dag(self, site, name, **params):
        """The run's state, and each task's state and number of tries."""
        with self.worker() as worker:
            assert worker.parse(site.config)["errors"] == {}
            return worker.run_dag(site.config, name, **params)

    @contextmanager
    def worker(self):
        """One process for many requests. Its output is in worker.log."""
        reading, writing = os.pipe()
        # -P, or this file would be imported as airflow.
        command = [sys.executable, "-P", WORKER, str(writing)]
        with (self.home / "worker.log").open("a") as log, os.fdopen(reading) as answers:
            options = {"env": self.environment, "cwd": self.home, "stdout": log, "stderr": log, "text": True}
            process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[writing], **options)
            os.close(writing)
            with process:
                try:
                    yield Worker(process, answers, self.home / "worker.log")
                finally:
                    process.kill()

    def query(self, sql):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=30)) as database:
            return database.execute(sql).fetchall()


class Worker:
    """`config` is what FEEDQUOTA_CONFIG names for that request."""

    def __init__(self, process, answers, log):
        self.process, self._answers, self._log = process, answers, log

    def children(self):
        """The processes that it started and that still run."""
        started = psutil.Process(self.process.pid).children(recursive=True)
        return {child for child in started if child.status() != psutil.STATUS_ZOMBIE}

    def parse(self, config):
        """The ids of the "dags", and the import "errors" by file."""
        return self._ask(config, "parse")

    def run_dag(self, config, name, logical_date=None, **params):
        return self._ask(config, "run_dag", name, params, logical_date)

    def command(self, config, *words):
        """As `airflow WORDS`."""
        self._ask(config, "command", words)

    def _ask(self, config, action, *arguments):
        print(json.dumps([str(config), action, arguments]), file=self.process.stdin, flush=True)
        answer = json.loads(self._answers.readline() or '{"failure": "The worker died."}')
        assert "failure" not in answer, self._log.read_text()[-3000:] + answer["failure"]
        return answer["result"]
