"""Run by python.rs, which scripts the model by the words of each task."""

import asyncio
import dataclasses
import json
import pickle
import queue
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
from errand import AsyncErrand, DeliverableError, Errand, ErrandError, SignatureError, verify_webhook
from pydantic import BaseModel, field_validator

WORD = "né 東京\u2028"
errand = Errand()


class Answer(BaseModel):
    word: str


def behind(meddle):
    """A client whose every reply passes through `meddle(request, response)`."""

    def handle(request):
        response = httpx.Client().send(request)
        return meddle(request, httpx.Response(response.status_code, content=response.content))

    return Errand(http_client=httpx.Client(transport=httpx.MockTransport(handle)), max_retries=2, retry_delay=0.001)


def prompts(session):
    return sum(message["role"] == "user" for message in session.messages())


class Sdk(unittest.TestCase):
    def test_a_model_gives_its_instance_and_a_follow_up_gives_the_next(self):
        turn = errand.create("Go.", Answer, user_id="ana", metadata={"snake_case": 1})
        self.assertEqual(turn.session.send("Again.").value(), Answer(word="again"))
        self.assertEqual(turn.value(), Answer(word=WORD))
        self.assertEqual(turn.unseen(), ["/word"])
        self.assertEqual(prompts(turn.session), 2)
        self.assertEqual(turn.session.profile()["metadata"], {"snake_case": 1})

    def test_dataclasses_and_plain_schemas_work_and_run_waits_for_nobody(self):
        Plain = dataclasses.make_dataclass("Plain", [("word", str)])
        self.assertEqual(errand.run("Go.", Plain), Plain(WORD))
        self.assertEqual(errand.run("Ask.", output_schema=Answer.model_json_schema()), {"word": WORD})
        self.assertRaisesRegex(TypeError, "as output_schema", errand.run, "Go.", {"type": "object"})

    def test_many_turns_are_awaited_at_once(self):
        async def many():
            async with AsyncErrand() as client:
                values = await asyncio.gather(*(client.run("Go.", Answer, user_id="many") for _ in range(51)))
                return values, [session async for session in client.sessions(user_id="many")]

        values, listed = asyncio.run(many())
        self.assertEqual((values, len(listed)), ([Answer(word=WORD)] * 51, 51))

    def test_a_question_is_answered_from_the_stream(self):
        turn, answers = errand.create("Ask.", Answer), []
        for event in turn.events():
            if event["kind"] == "input.requested":
                turn.session.send("That one.", input_id=event["inputId"])
            if event["kind"] == "input.answered":
                answers.append(event["text"])
        self.assertEqual(answers, ["That one."])

    def test_a_call_is_decided_from_the_stream(self):
        turn = errand.create("Ask.", Answer, tools={"approve": ["elicit_user_input"]})
        for event in turn.events():
            if event["kind"] == "approval.requested":
                turn.session.decide(event["approvalId"], approve=False, reason="No.")
        self.assertEqual(turn.session.approvals()[0]["decision"]["reason"], "No.")

    def test_no_value_is_an_error_that_says_why(self):
        class Picky(Answer):
            @field_validator("word")
            def refuse(cls, _):
                raise ValueError("not good enough")

        self.assertRaisesRegex(DeliverableError, "not good enough", errand.run, "Go.", Picky)
        with self.assertRaisesRegex(DeliverableError, "refused") as raised:
            errand.run("Refuse.", Answer)
        self.assertEqual(pickle.loads(pickle.dumps(raised.exception)).result["deliverable"]["status"], "failed")

    def test_a_timeout_stops_the_wait_and_cancel_stops_the_turn(self):
        turn = errand.create("Hang.", Answer)
        self.assertRaises(TimeoutError, turn.value, timeout=0.05)
        self.assertEqual(turn.session.cancel(), 1)
        self.assertEqual(turn.result()["outcome"], "cancelled")

    def test_answers_lost_on_the_way_back_start_nothing_twice(self):
        posts = []

        def lose(request, response):
            if request.method == "POST":
                posts.append(request)
                if len(posts) % 3 == 1:
                    raise httpx.ReadError("reset")
                if len(posts) % 3 == 2:
                    return httpx.Response(502, text="<html>")
            return response

        turn = behind(lose).create("Go.", Answer, metadata={"lossy": True})
        turn.session.send("Again.").value()
        self.assertEqual((len(posts), len(list(errand.sessions(metadata={"lossy": True}))), prompts(turn.session)), (6, 1, 2))

    def test_a_stream_that_breaks_inside_each_event_gives_each_once(self):
        turn = errand.create("Go.", Answer)
        turn.result()

        def cut(_, response):
            one_and_a_bit = response.content[: response.content.index(b"\n\n") + 30]
            return httpx.Response(200, content=(bytes([byte]) for byte in one_and_a_bit))

        self.assertEqual(list(behind(cut).session(turn.session.id).turn(turn.request_id).events()), list(turn.events()))

    def test_a_refusal_is_not_retried_and_retries_end(self):
        calls = []
        counted = behind(lambda request, response: calls.append(request) or response)
        with self.assertRaisesRegex(ErrandError, "^source:") as raised:
            counted.create("Go.", source="fax")
        self.assertEqual((raised.exception.status, raised.exception.code), (400, "invalid_request"))
        self.assertRaises(ErrandError, list, counted.session("none").turn("none").events())
        self.assertRaisesRegex(ErrandError, "targetURL|target", counted.create, "Go.", targeturl="https://example.com/")
        self.assertEqual(len(calls), 3)
        dead = behind(lambda request, _: calls.append(request) or httpx.Response(503))
        self.assertRaisesRegex(ErrandError, "not as Errand does", dead.session("none").status)
        self.assertRaises(ErrandError, dead.session("none").cancel)
        self.assertEqual(len(calls), 7)

    def test_a_real_delivery_verifies_and_an_altered_one_does_not(self):
        delivered = queue.Queue()

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                delivered.put((self.rfile.read(int(self.headers["content-length"])), self.headers["x-coframe-signature"]))
                self.send_response_only(204)
                self.end_headers()

        with HTTPServer(("127.0.0.1", 0), Receiver) as server:
            threading.Thread(target=server.handle_request, daemon=True).start()
            callback = {"url": f"http://127.0.0.1:{server.server_port}", "secret": "sécret", "events": ["run.completed"]}
            errand.create("Go.", Answer, callback=callback)
            body, signature = delivered.get(timeout=60)
        for form in (body, body.decode()):
            self.assertEqual(verify_webhook(form, signature, "sécret")["data"]["deliverable"]["value"], {"word": WORD})
        for wrong in [(body + b" ", signature, "sécret"), (body, signature, "other"), (body, None, "sécret"), (body, "é", "sécret")]:
            self.assertRaises(SignatureError, verify_webhook, *wrong)
        self.assertRaisesRegex(TypeError, "raw body", verify_webhook, json.loads(body), signature, "sécret")

    def test_a_task_runs_on_one_input_and_its_batch_gives_rows(self):
        task = errand.task("words", Answer).save("{{order}}", concurrency_per_site=2)
        self.assertEqual(task.create(values={"order": "Again."}).value(), Answer(word="again"))
        batch = task.batch({"key": order, "values": {"order": order}} for order in ("Go.", "Refuse."))
        good, bad = batch.rows()
        self.assertEqual(good, {"key": "Go.", "status": "ready", "error": None, "changed": False, "value.word": WORD})
        self.assertIn("refused", bad["error"])
        self.assertEqual([result.value for result in batch.results()], [Answer(word=WORD), None])
        self.assertEqual([result.key for result in batch.results(status="failed")], ["Refuse."])
        self.assertEqual((batch.retry(), next(task.history("Go.")).value), (1, Answer(word=WORD)))

    def test_tasks_and_batches_are_listed_and_downloaded(self):
        task, seen = errand.task("plain").save("Go."), []
        self.assertRaisesRegex(TypeError, "a list", task.batch, "one address")
        batch = task.batch([{"key": "a"}])
        self.assertEqual(batch.wait(on_progress=seen.append), seen[-1])
        self.assertEqual(batch.rows()[0]["reply"], "Done: né 東京.")
        self.assertEqual(json.loads(batch.download("jsonl", status="ready"))["key"], "a")
        self.assertEqual([each["batchId"] for each in errand.batches("plain")], [batch.id])
        self.assertIn("plain", [each["name"] for each in errand.tasks()])
        self.assertRaisesRegex(ErrandError, "no such recipe", task.recipe, "a")
        in_place = errand.create_batch({"prompt": "Go."}, [{"key": "b"}], Answer)
        in_place.wait()
        self.assertEqual(next(in_place.results()).value, Answer(word=WORD))

    def test_a_client_that_was_passed_in_stays_open(self):
        with httpx.Client() as http:
            Errand(http_client=http).close()
            self.assertFalse(http.is_closed)

    def test_files_and_deleting(self):
        session = errand.create("Go.").session
        session.write_file("a b/c#?.txt", "né")
        self.assertEqual(session.read_file("a b/c#?.txt").decode(), "né")
        self.assertEqual(session.files()["files"], [{"path": "a b/c#?.txt", "bytes": 3}])
        self.assertEqual(list(session.evidence()), [])
        session.delete()
        self.assertRaises(ErrandError, session.profile)


if __name__ == "__main__":
    unittest.main()
