import json
import os
import subprocess
import sys
from pathlib import Path

from pipeline import shipped

RUN_DAG = """
import json, sys
from airflow.dag_processing.dagbag import DagBag
bag = DagBag()
assert not bag.import_errors, bag.import_errors
for task in (task for dag in bag.dags.values() for task in dag.tasks):
    assert task.owner == "feedquota" and task.retries and task.execution_timeout and task.dag.doc_md
run = bag.dags[sys.argv[1]].test(run_conf=json.loads(sys.argv[2]))
with open("result.json", "w") as result:
    json.dump([run.state, {task.task_id: [task.state, task.try_number] for task in run.get_task_instances()}], result)
"""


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
        self.run("python", "-c", RUN_DAG, name, json.dumps(params), site=site)
        return json.loads((self.home / "result.json").read_text())
