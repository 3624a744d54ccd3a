"""A pytest plugin for the compatibility kit. It changes no test."""

import uuid

import pytest
from tck.requirements import base
from tck.webhook.server import WebhookReceiver


@pytest.fixture(autouse=True)
def fresh_message_ids(monkeypatch):
    """The kit reuses message ids between tests. Conclave would take those for retries, and give the earlier task."""
    monkeypatch.setattr(base, "_SESSION", uuid.uuid4().hex[:8])


def pytest_configure():
    """The kit's webhook receiver would listen on every interface."""
    start = WebhookReceiver.start

    def start_on_loopback(receiver):
        receiver.host = "127.0.0.1"
        start(receiver)

    WebhookReceiver.start = start_on_loopback
