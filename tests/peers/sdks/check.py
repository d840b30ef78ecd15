"""Usage: check.py DIALECT BASE_URL KEY BODIES

Checks each of Errand's request bodies against the official SDK's types, sends it through that SDK to a stand-in, and
checks that the SDK reads the stream to the reply that was scripted.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

Body = dict[str, Any]
Read = tuple[str, list[str]]  # The reply's text, and the names of its calls.

dialect, base_url, key = sys.argv[1:4]


def exhaust(value: object) -> None:
    """Pydantic validates an `Iterable` only as it is read."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (list, Iterator)):
        for item in value:
            exhaust(item)


def fits(params: Any, body: Body) -> None:
    adapter = TypeAdapter(list[params], config=ConfigDict(extra="forbid"))
    exhaust(adapter.validate_python([body]))

    # The check must be able to fail, also deep inside a request.
    field = "input" if "input" in body else "messages"
    try:
        exhaust(adapter.validate_python([body | {field: [body[field][-1] | {"made_up": 1}]}]))
    except ValidationError:
        return
    raise AssertionError("the SDK's types let an unknown field pass")


def without_stream(body: Body) -> Body:
    return {name: value for name, value in body.items() if name != "stream"}


def anthropic_reads(body: Body) -> Read:
    import anthropic
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

    fits(MessageCreateParamsStreaming, body)
    client = anthropic.Anthropic(base_url=base_url, api_key=key, _strict_response_validation=True)
    with client.beta.messages.stream(**without_stream(body), betas=["thinking-display-updates-2026-08-18"]) as stream:
        blocks = stream.get_final_message().content
    return "".join(b.text for b in blocks if b.type == "text"), [b.name for b in blocks if b.type == "tool_use"]


def responses_reads(body: Body) -> Read:
    import openai
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    fits(ResponseCreateParamsStreaming, body)
    client = openai.OpenAI(base_url=base_url, api_key=key, _strict_response_validation=True)
    response = list(client.responses.create(**body))[-1].response
    return response.output_text, [item.name for item in response.output if item.type == "function_call"]


def chat_reads(body: Body) -> Read:
    import openai
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    # These two are the stand-in's own extensions, which Errand only echoes.
    for message in body["messages"]:
        message.pop("reasoning_content", None)
        for call in message.get("tool_calls", []):
            call.pop("extra_content", None)
    fits(CompletionCreateParamsStreaming, body)
    client = openai.OpenAI(base_url=base_url, api_key=key, _strict_response_validation=True)
    deltas = [choice.delta for chunk in client.chat.completions.create(**body) for choice in chunk.choices]
    names = [call.function.name for delta in deltas for call in delta.tool_calls or [] if call.function.name]
    return "".join(delta.content or "" for delta in deltas), names


def gemini_reads(body: Body) -> Read:
    from google import genai
    from google.genai import types

    # The SDK's models refuse unknown fields. `extra_body` then has it send our own spelling.
    contents = [types.Content.model_validate_json(json.dumps(content)) for content in body["contents"]]
    config = body["generationConfig"] | {name: body[name] for name in ("tools", "systemInstruction") if name in body}
    types.GenerateContentConfig.model_validate_json(json.dumps(config))
    client = genai.Client(api_key=key, http_options=types.HttpOptions(base_url=base_url, extra_body=body))
    chunks = client.models.generate_content_stream(model="gemini-4-argon", contents=contents)
    parts = [part for chunk in chunks for part in chunk.parts or [] if not part.thought]
    return "".join(part.text or "" for part in parts), [part.function_call.name for part in parts if part.function_call]


reads = {"Anthropic": anthropic_reads, "Responses": responses_reads, "Chat": chat_reads, "Gemini": gemini_reads}[dialect]
value: Read = ('{"city"', [])
expected = [value, ("né 東京", ["look", "wait"]), ("né 東京", []), ("né 東京", []), value]
got = [reads(body) for body in json.loads(sys.argv[4])]
assert got == expected, got
print(f"{dialect}: {len(got)} requests fit the SDK's types, and it read their replies")
