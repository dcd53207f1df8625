"""A mixing service to copy: it reads each user's quota from Redis and serves pages over HTTP on loopback.

FEEDQUOTA_REDIS__URL=redis://127.0.0.1:6379/0 python examples/mixing_service.py --port 8000
curl 'http://127.0.0.1:8000/page?user=u0000001&count=10&request_id=1&context.surface=home'
"""

import argparse
import json
import os
import random
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from feedquota_client import QuotaReader
from pipeline.mixing import Candidate, mix

DEFAULT_SHARES = {"article": 0.2, "video": 0.35, "mini_video": 0.3, "post": 0.15}
LARGEST_PAGE = 50


def retrieve(user: str, slots: list[str]) -> list[Candidate]:
    """Simulated. Your retrieval and ranking go here."""
    rng = random.Random(user)
    return [Candidate(f"{slot}-{number}", slot, rng.random()) for slot in slots for number in range(LARGEST_PAGE)]


def build_page(reader: QuotaReader, query: dict[str, str]) -> dict[str, object]:
    user, count = query["user"], int(query["count"])
    context = {name.removeprefix("context."): value for name, value in query.items() if name.startswith("context.")}
    quota = reader.get(user, count, request_id=query.get("request_id"), context=context)
    candidates = retrieve(user, list(quota.counts or DEFAULT_SHARES))
    # A control arm has no quota, and gets the logic that came before.
    items = mix(candidates, quota).items if quota.counts else sorted(candidates, key=lambda item: -item.score)[:count]
    about = {"quota": quota.counts, "source": quota.source, "arm": quota.arm, "version": quota.version}
    return {"items": list(map(asdict, items)), **about}


def serve(reader: QuotaReader, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            query = {"count": "10"} | dict(parse_qsl(url.query))
            if url.path == "/page" and "user" in query and query["count"] in map(str, range(1, LARGEST_PAGE + 1)):
                self.answer(200, build_page(reader, query))
            else:
                self.answer(400, {"error": f"Ask for /page?user=ID&count=N, with N from 1 to {LARGEST_PAGE}."})

        def answer(self, status: int, body: object) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/page", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--namespace", default="feedquota")
    options = parser.parse_args()
    redis_url = os.environ.get("FEEDQUOTA_REDIS__URL") or parser.error("set FEEDQUOTA_REDIS__URL")
    serve(QuotaReader.from_url(redis_url, namespace=options.namespace, default=DEFAULT_SHARES), options.port)
