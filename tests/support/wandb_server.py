"""A stand-in for the wandb service on 127.0.0.1, and a reader of offline runs, for tests with the real client.

It keeps what the client sends and answers the few GraphQL operations that logging needs. It is stricter than the
service in one way: history must arrive at the end of what it has, so a gap or an overwrite is noted in `complaints`.
"""

import gzip
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

API_KEY = "0123456789abcdef" * 2 + "5ec2e7ed"
_OWNER = {"id": "1", "name": "tester"}


@dataclass
class StoredRun:
    fields: dict = field(default_factory=dict)  # the variables of its UpsertBucket calls
    lines: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    exit_code: int | None = None
    preempted: int = 0

    @property
    def config(self):
        return {key: item["value"] for key, item in json.loads(self.fields["config"]).items()}

    @property
    def history(self):
        return [json.loads(line) for line in self.lines]


def metric_rows(history):
    """A wandb history without the client's own keys and without media: what `metrics.jsonl` should equal."""
    return [{k: v for k, v in row.items() if not k.startswith(("_", "video/"))} for row in history]


class WandbServer:
    def __init__(self):
        self.runs: dict[str, StoredRun] = {}
        self.artifact_files = {}
        self.requests = []  # (path, body)
        self.complaints = []
        self.refusals = {}  # part of a path -> HTTP status
        self.refused_runs = {}  # a run's id -> HTTP status and message
        self.answering = threading.Event()  # cleared, it takes requests and never answers
        self.answering.set()
        self._port = 0
        self._http = None
        self.start()
        self.url = f"http://127.0.0.1:{self._port}"
        self.environ = {"WANDB_BASE_URL": self.url, "WANDB_API_KEY": API_KEY, "WANDB_MODE": "online"}
        self.environ["WANDB__FILE_STREAM_TRANSMIT_INTERVAL"] = "1"  # seconds; the client batches for 15

    def start(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._http.service = self
        self._http.handle_error = lambda *_: None  # a killed client resets its connection
        self._port = self._http.server_port
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        """Refuse connections until `start`. What was stored is kept."""
        self.answering.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def only_run(self):
        (run,) = self.runs.values()
        return run

    def answer(self, path, body):
        kind, *parts = unquote(path).strip("/").split("/")
        if kind == "graphql":
            call = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", call["query"])[1]
            return {"data": getattr(self, f"_{operation}", lambda _: {})(call.get("variables") or {})}
        if kind == "files":
            self._stream(self.runs[parts[2]], json.loads(body))
        elif kind == "upload":
            self.runs[parts[0]].files["/".join(parts[1:])] = body
        elif kind == "artifact":
            self.artifact_files["/".join(parts)] = body
        return {}

    def _stream(self, run, message):
        files = message.get("files") or {}
        if history := files.get("wandb-history.jsonl"):
            offset, lines = history["offset"], history["content"]
            known = run.lines[offset : offset + len(lines)]
            if offset > len(run.lines) or known != lines[: len(known)]:  # a retry may send the same lines again
                self.complaints.append(f"history at {offset}, after {len(run.lines)} lines")
            run.lines += lines[len(known) :]
        if summary := files.get("wandb-summary.json"):
            run.summary = json.loads(summary["content"][-1])
            if run.summary.get("_step", -1) >= len(run.lines):  # a resume would go on from there, and leave a gap
                self.complaints.append(f"a summary of step {run.summary['_step']}, after {len(run.lines)} lines")
        run.preempted += bool(message.get("preempting"))
        if message.get("complete"):
            run.exit_code = message.get("exitcode")

    def _bucket(self, name):
        run = self.runs[name]
        return {
            "id": name,
            "name": name,
            "displayName": run.fields.get("displayName"),
            "project": {"id": "1", "name": run.fields["project"], "entity": _OWNER},
            "config": run.fields.get("config"),
            "tags": run.fields.get("tags"),
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.lines),
            "historyTail": json.dumps(run.lines[-1:]),
            "logLineCount": 0,
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "wandbConfig": '{"t": {}}',
        }

    def _Viewer(self, _):
        return {"viewer": {"id": "1", "entity": "tester", "username": "tester", "teams": {"edges": []}}}

    def _UpsertBucket(self, given):
        name = given.get("name") or given["id"]
        inserted = name not in self.runs
        self.runs.setdefault(name, StoredRun()).fields |= {key: value for key, value in given.items() if value}
        return {"upsertBucket": {"bucket": self._bucket(name), "inserted": inserted}}

    def _RunResumeStatus(self, given):
        bucket = self._bucket(given["name"]) if given["name"] in self.runs else None
        return {"model": {"id": "1", "name": given["project"], "entity": _OWNER, "bucket": bucket}}

    def _CreateRunFiles(self, given):
        files = [{"name": name, "uploadUrl": f"{self.url}/upload/{given['run']}/{name}"} for name in given["files"]]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}

    def _ArtifactType(self, _):
        return {"project": None}

    def _CreateArtifact(self, given):
        artifact = {"id": given["input"]["clientID"], "state": "PENDING", "artifactSequence": {"latestArtifact": None}}
        return {"createArtifact": {"artifact": artifact}}

    def _CreateArtifactManifest(self, _):
        file = {"id": "1", "uploadUrl": f"{self.url}/artifact/manifest", "uploadHeaders": []}
        manifest = {"artifactManifest": {"id": "1", "file": file}}
        return {"createArtifactManifest": manifest, "updateArtifactManifest": manifest}

    _UpdateArtifactManifest = _CreateArtifactManifest

    def _CreateArtifactFiles(self, given):
        nodes = [
            {"uploadUrl": f"{self.url}/artifact/{file['name']}", "uploadHeaders": [], "artifact": {"id": "1"}}
            for file in given["input"]["artifactFiles"]
        ]
        return {"createArtifactFiles": {"files": {"edges": [{"node": node} for node in nodes]}}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        service = self.server.service
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        service.requests.append((self.path, body))
        if not service.answering.is_set():
            service.answering.wait()
            return
        status = next((status for part, status in service.refusals.items() if part in self.path), 200)
        reply = {"error": "refused"}
        for name, (refusal, message) in service.refused_runs.items():
            if b"UpsertBucket" in body and json.loads(body)["variables"].get("name") == name:
                status, reply = refusal, {"errors": [{"message": message}]}
        text = json.dumps(service.answer(self.path, body) if status == 200 else reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass


def offline_records(folder):
    """The records of the one offline run under `folder`. Its file is a LevelDB log: 32 KiB blocks of fragments."""
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    data = path.read_bytes()
    payloads = []
    for start in range(0, len(data), 1 << 15):
        block = data[start : start + (1 << 15)][7 * (start == 0) :]  # the file opens with 7 bytes of its own
        while len(block) >= 7 and block[6]:
            end = 7 + int.from_bytes(block[4:6], "little")
            if block[6] in (1, 2):  # a whole record, or the first fragment of one
                payloads.append(b"")
            payloads[-1] += block[7:end]
            block = block[end:]
    return [Record.FromString(payload) for payload in payloads]


def offline_history(records):
    rows = [record.history.item for record in records if record.HasField("history")]
    return [{item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in row} for row in rows]
