"""Has Slack's SDK and Linear's schema judge what the tests and Errand send. Usage: vet.py CHECK ARGUMENT, with JSON on standard input."""

import json
import queue
import sys
from pathlib import Path

import graphql
from slack_sdk import WebClient
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse


def blocks(_):
    for message in json.load(sys.stdin):
        assert 0 < len(message["blocks"]) <= 50
        for block in message["blocks"]:
            assert Block.parse(block).to_dict() == block, block


def signature(secret):
    request = json.load(sys.stdin)
    assert SignatureVerifier(secret).is_valid(**request)


def socket(url):
    """Takes one event from the stand-in, as an app on the SDK would."""
    client, events = SocketModeClient(app_token="xapp-test", web_client=WebClient(base_url=url)), queue.Queue()
    client.socket_mode_request_listeners.append(lambda _, request: events.put(request))
    client.connect()
    request = events.get(timeout=60)
    assert request.type == "events_api"
    client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
    client.close()


def linear(path):
    schema = graphql.build_schema(Path(path).read_text(), assume_valid=True)
    for request in json.load(sys.stdin):
        document = graphql.parse(request["query"])
        errors = graphql.validate(schema, document)
        variables = graphql.get_variable_values(schema, document.definitions[0].variable_definitions or [], request["variables"])
        assert not errors and not isinstance(variables, list), (errors, variables)


globals()[sys.argv[1]](sys.argv[2])
