"""The OpenAI, Anthropic and Gemini batch APIs."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.fakes import rules, wire
from tests.fakes.script import Fault, Raw


@dataclass
class Job:
    id: str
    dialect: str
    keys: list
    # (key, response) in the order of return. The response is None for a row that expired.
    rows: list = field(repr=False)
    upload: str | None = None
    failure: str | None = None
    polls: int = 0
    # What the client called it: OpenAI's metadata, or Gemini's display name.
    label: object = None
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    ended: bool = False

    @property
    def expired(self):
        return any(response is None for _, response in self.rows)


def _lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


class BatchDesk:
    """A job's rows go through the script when it is submitted.

    jobs          every job submitted, oldest first
    hold          while true, no job ends
    polls_needed  how many polls find a new job still running
    expire_after  the next job answers only its first N rows, then expires
    arrange       turns a job's list of rows into the list returned; it reverses them by default
    faults        `Fault`s or `Raw` responses that the next batch API calls get, one each
    lost          the same, for the responses to the next jobs that are created all the same
    damage        functions of a result file's bytes, for the next downloads, one each
    queue_rows    the most rows that may wait: past it OpenAI fails a job, and the others send 429
    fail_with     the message with which Gemini fails each job
    processing    the statuses that each upload goes through, as at Azure, before a job may use it
    uploads       the names of the files that were uploaded and not deleted
    """

    def __init__(self, providers):
        self.jobs = []
        self.hold = False
        self.polls_needed = 0
        self.expire_after = None
        self.arrange = lambda rows: rows[::-1]
        self.faults, self.lost, self.damage, self.uploads = [], [], [], []
        self.queue_rows = self.fail_with = None
        self._providers = providers
        self.processing = []
        self._files, self._statuses = {}, {}

    def routes(self):
        handlers = [
            (web.post, "/openai/v1/files", self._upload),
            (web.get, "/openai/v1/files/{file}/content", self._download),
            (web.get, "/openai/v1/files/{file}", self._upload_state),
            (web.delete, "/openai/v1/files/{file}", self._delete),
            (web.get, "/openai/v1/batches", self._openai_list),
            (web.get, "/anthropic/v1/messages/batches", self._anthropic_list),
            (web.get, "/google/{version}/batches", self._google_list),
            (web.post, "/openai/v1/batches", self._openai_create),
            (web.get, "/openai/v1/batches/{job}", self._openai_state),
            (web.post, "/anthropic/v1/messages/batches", self._anthropic_create),
            (web.get, "/anthropic/v1/messages/batches/{job}", self._anthropic_state),
            (web.get, "/anthropic/v1/messages/batches/{job}/results", self._anthropic_results),
            (
                web.post,
                "/google/{version}/models/{model}:batchGenerateContent",
                self._google_create,
            ),
            (web.get, "/google/{version}/batches/{job}", self._google_state),
        ]
        return [route(path, self._guarded(path, handler)) for route, path, handler in handlers]

    def _guarded(self, path, handler):
        dialect = path.split("/")[1]

        async def guarded(request):
            asked = self._providers.describe(dialect, request, {})
            outcome = self._providers.check_key(asked) or (self.faults and self.faults.pop(0))
            job = next((j for j in self.jobs if j.id == request.match_info.get("job")), None)
            if not outcome and "job" in request.match_info and job is None:
                outcome = wire.error(dialect, 404, "No such batch.", "not_found_error")
            if not outcome:
                jobs = len(self.jobs)
                outcome = await (handler(job) if job else handler(request))
                if len(self.jobs) > jobs and self.lost:
                    outcome = self.lost.pop(0)
            return await self._providers.respond(request, asked, outcome)

        return guarded

    def _start(self, dialect, request, bodies, **more):
        finished, self.expire_after = self.expire_after, None
        rows = []
        for position, (key, body) in enumerate(bodies):
            response = None
            if finished is None or position < finished:
                response = self._providers.answer_row(dialect, request, key, body)
            rows.append((key, response))
        keys = [key for key, _ in bodies]
        self.jobs.append(Job(f"job{len(self.jobs) + 1}", dialect, keys, self.arrange(rows), **more))
        return self.jobs[-1]

    def _poll(self, job):
        job.polls += 1
        job.ended = not self.hold and job.polls > self.polls_needed
        return job.ended

    def _overflows(self, rows):
        queued = sum(len(job.keys) for job in self.jobs if not job.ended)
        return self.queue_rows is not None and queued + len(rows) > self.queue_rows

    def _listed(self, dialect):
        return [job for job in reversed(self.jobs) if job.dialect == dialect]

    def _results(self, content):
        return Raw(200, self.damage.pop(0)(content) if self.damage else content)

    def _store(self, name, content):
        self._files[name] = content
        return name if content else None

    async def _upload(self, request):
        form = await request.post()
        if form["purpose"] != "batch":
            return wire.error("openai", 400, "Invalid purpose.")
        with form["file"].file as file:
            content = file.read()
        # Azure's range, which lies within OpenAI's.
        if not 14 <= int(form["expires_after[seconds]"]) / 86400 <= 30:
            return wire.error("openai", 400, "Invalid value for expires_after.seconds.")
        name = self._store(f"file-{len(self._files)}", content)
        self.uploads.append(name)
        self._statuses[name] = [*self.processing, "processed"]
        return Raw(200, {"id": name, "object": "file", "status": self._statuses[name][0]})

    async def _upload_state(self, request):
        name = request.match_info["file"]
        self._statuses[name] = self._statuses[name][1:] or ["processed"]
        return Raw(200, {"id": name, "object": "file", "status": self._statuses[name][0]})

    async def _download(self, request):
        content = self._files.get(request.match_info["file"])
        return self._results(content) if content else wire.error("openai", 404, "No such file.")

    async def _delete(self, request):
        self.uploads = [name for name in self.uploads if name != request.match_info["file"]]
        return Raw(200, {"id": request.match_info["file"], "deleted": True})

    async def _openai_list(self, request):
        jobs = [{"id": job.id, "metadata": job.label} for job in self._listed("openai")]
        return Raw(200, {"data": jobs, "has_more": False})

    async def _openai_create(self, request):
        order = await request.json()
        if self._statuses[order["input_file_id"]][0] != "processed":
            return wire.error("openai", 400, "The input file is not processed.")
        lines = [json.loads(line) for line in self._files[order["input_file_id"]].splitlines()]
        if order["completion_window"] != "24h" or {r["url"] for r in lines} != {order["endpoint"]}:
            return wire.error("openai", 400, "Invalid endpoint or completion window.")
        model = lines[0]["body"]["model"]
        known = rules.knows("openai", model) or model in self._providers.extra_models
        failure = None if known else "model_not_found"
        if self._overflows(lines):
            failure = "token_limit_exceeded"
        bodies = [(line["custom_id"], line["body"]) for line in lines if not failure]
        job = self._start("openai", request, bodies, upload=order["input_file_id"], failure=failure)
        job.label = order.get("metadata")
        return Raw(200, {"id": job.id, "object": "batch", "status": "validating"})

    async def _openai_state(self, job):
        state = {"id": job.id, "object": "batch", "input_file_id": job.upload}
        if not self._poll(job):
            return Raw(200, state | {"status": "in_progress"})
        if job.failure:
            errors = {"data": [{"code": job.failure, "message": "The batch failed validation."}]}
            return Raw(200, state | {"status": "failed", "errors": errors})
        output, errors = [], []
        for key, raw in job.rows:
            row = {"custom_id": key, "response": None, "error": {"code": "batch_expired"}}
            if raw:
                row |= {"response": {"status_code": raw.status, "body": raw.body}, "error": None}
            (output if raw and raw.status == 200 else errors).append(row)
        state["request_counts"] = {"completed": len(output), "failed": len(errors)}
        state["status"] = "expired" if job.expired else "completed"
        state["output_file_id"] = self._store(f"file-{job.id}-output", _lines(output))
        state["error_file_id"] = self._store(f"file-{job.id}-errors", _lines(errors))
        return Raw(200, state)

    async def _anthropic_create(self, request):
        bodies = [(row["custom_id"], row["params"]) for row in (await request.json())["requests"]]
        if not all(re.fullmatch(r"[\w-]{1,64}", key, re.ASCII) for key, _ in bodies):
            return wire.error("anthropic", 400, "custom_id: String should match the pattern")
        if self._overflows(bodies):
            return Fault("rate_limit")
        job = self._start("anthropic", request, bodies)
        return Raw(200, {"id": job.id, "processing_status": "in_progress"})

    async def _anthropic_state(self, job):
        return Raw(200, self._message_batch(job))

    async def _anthropic_list(self, request):
        return Raw(200, {"data": list(map(self._message_batch, self._listed("anthropic")))})

    def _message_batch(self, job):
        ended = self._poll(job)
        return {
            "id": job.id,
            "created_at": job.created.isoformat(),
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": {"succeeded" if ended else "processing": len(job.rows)},
        }

    async def _anthropic_results(self, job):
        def result(raw):
            if raw is None:
                return {"type": "expired"}
            if raw.status == 200:
                return {"type": "succeeded", "message": raw.body}
            return {"type": "errored", "error": raw.body}

        rows = ({"custom_id": key, "result": result(raw)} for key, raw in job.rows)
        return self._results(_lines(rows))

    async def _google_create(self, request):
        model = request.match_info["model"]
        if not rules.knows("google", model) and model not in self._providers.extra_models:
            return wire.error("google", 404, f"models/{model} is not found.", "NOT_FOUND")
        batch = (await request.json())["batch"]
        rows = [] if self.fail_with else batch["inputConfig"]["requests"]["requests"]
        if self._overflows(rows):
            return Fault("rate_limit")
        job = self._start("google", request, [(r["metadata"]["key"], r["request"]) for r in rows])
        job.label, job.failure = batch["displayName"], self.fail_with
        return Raw(200, {"name": f"batches/{job.id}", "metadata": {"state": "BATCH_STATE_PENDING"}})

    async def _google_list(self, request):
        jobs = [
            {"name": f"batches/{job.id}", "metadata": {"displayName": job.label}}
            for job in self._listed("google")
        ]
        return Raw(200, {"operations": jobs})

    async def _google_state(self, job):
        if job.failure:
            error = {"code": 13, "message": job.failure}
            state = {"state": "BATCH_STATE_FAILED"}
            return Raw(200, {"metadata": state, "done": True, "error": error})
        metadata = {"state": "BATCH_STATE_RUNNING"}
        if self._poll(job):
            rows = [
                {"metadata": {"key": key}}
                | ({"response": raw.body} if raw.status == 200 else raw.body)
                for key, raw in job.rows
                if raw
            ]
            state = "PARTIALLY_SUCCEEDED" if any("error" in row for row in rows) else "SUCCEEDED"
            metadata["state"] = f"BATCH_STATE_{'EXPIRED' if job.expired else state}"
            metadata["output"] = {"inlinedResponses": {"inlinedResponses": rows}}
            metadata["batchStats"] = {"requestCount": str(len(job.rows))}
        content = json.dumps({"name": f"batches/{job.id}", "metadata": metadata}).encode()
        # The results come with the state, so the poll that first shows the end is left whole.
        is_download = job.polls > self.polls_needed + 1 and job.ended
        return self._results(content) if is_download else Raw(200, content)
