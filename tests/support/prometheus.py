"""The real promtool and Prometheus."""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.support.servers import free_port, wait_until

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "examples/alerts.yml"


def program(name):
    path = f"{ROOT}/.toolchains/bin{os.pathsep}{os.environ['PATH']}"
    if not shutil.which(name, path=path):
        subprocess.run([ROOT / "scripts/install-prometheus"], check=True)
    return shutil.which(name, path=path)


def assert_firing(folder, series, expected, *, among=".+", interval="1m"):
    """`series` has promtool's values for each, and `expected` the names of the alerts that fire at each time."""
    names = f'count by (alertname) (ALERTS{{alertstate="firing", alertname=~"{among}"}}) > bool 0'
    checks = [
        {
            "expr": names,
            "eval_time": time,
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts],
        }
        for time, alerts in expected.items()
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": interval, "input_series": inputs, "promql_expr_test": checks}
    file = folder / "rules_test.yml"
    file.write_text(json.dumps({"rule_files": [str(ALERTS)], "evaluation_interval": interval, "tests": [test]}))
    done = subprocess.run([program("promtool"), "test", "rules", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def held_steady(metrics_file):
    """A metrics file as series for `assert_firing`."""
    return {name: f"{value}+0x9" for name, value in re.findall(r"^(\w+\{.*\}) (.+)$", metrics_file.read_text(), re.M)}


@contextmanager
def scraping(folder, exposition):
    """A server that scrapes what `exposition` returns. Gives a function from a query to its series.

    The first scrape comes after five seconds, so start it early. The first query waits for fresh ones.
    """
    scrapes = []

    class Exporter(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(exposition())
            scrapes.append(self.path)

        def log_message(self, *arguments):
            pass

    exporter, address = ThreadingHTTPServer(("127.0.0.1", 0), Exporter), f"127.0.0.1:{free_port()}"
    threading.Thread(target=exporter.serve_forever, daemon=True).start()
    job = {"job_name": "feed", "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]}
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job], "rule_files": [str(ALERTS)]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"]

    @cache
    def wait_for_two_scrapes():
        earlier = len(scrapes)
        wait_until(lambda: len(scrapes) > earlier + 3, 60)  # one may be under way, and the last is not stored yet

    def ask(query):
        wait_for_two_scrapes()
        url = f"http://{address}/api/v1/query?{urlencode({'query': query})}"
        with build_opener(ProxyHandler({})).open(url, timeout=10) as answer:
            return json.load(answer)["data"]["result"]

    server = subprocess.Popen([program("prometheus"), *options, f"--web.listen-address={address}", "--log.level=error"])
    try:
        yield ask
    finally:
        server.terminate()
        server.wait()
        exporter.shutdown()
        exporter.server_close()
