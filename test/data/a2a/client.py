"""Talks to the agent at a URL with the official Python SDK, and prints what it saw as JSON."""

import asyncio
import json
import sys

import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_message_text, new_text_message
from a2a.types import CancelTaskRequest, GetTaskRequest, ListTasksRequest, Role, SendMessageRequest, TaskState


async def say(client, text, **ids):
    request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER, **ids))
    return [event async for event in client.send_message(request)]


async def main(url, token):
    async with httpx.AsyncClient(headers={"authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http:
        plain = await create_client(url, ClientConfig(httpx_client=http, streaming=False))
        streaming = await create_client(url, ClientConfig(httpx_client=http))
        asked = (await say(plain, "a table"))[0].task
        events = await say(streaming, "4", task_id=asked.id, context_id=asked.context_id)
        done = await plain.get_task(GetTaskRequest(id=asked.id))
        other = (await say(streaming, "a table"))[0].task
        cancelled = await plain.cancel_task(CancelTaskRequest(id=other.id))
        statuses = [asked.status, events[-1].status_update.status, cancelled.status]
        seen = {
            "states": [TaskState.Name(status.state) for status in statuses],
            "question": get_message_text(asked.status.message),
            "pieces": [get_artifact_text(e.artifact_update.artifact) for e in events if e.HasField("artifact_update")],
            "answer": get_artifact_text(done.artifacts[0]),
            "tasks": (await plain.list_tasks(ListTasksRequest())).total_size,
        }
        print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
