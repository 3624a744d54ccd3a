"""An agent on the official Python SDK. It prints its URL, and then serves both HTTP bindings on loopback."""

import asyncio
import socket
import sys

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette

heard = []


class Booking(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.get_user_input()
        if text == "what have you heard":
            return await event_queue.enqueue_event(new_text_message(", ".join(heard)))
        heard.append(text)
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await task.start_work()
        if text == "a table":
            return await task.requires_input(task.new_agent_message([new_text_part("For how many?")]))
        await task.add_artifact([new_text_part("booked for ")], artifact_id="answer")
        if text == "take your time":
            await asyncio.sleep(60)
        await task.add_artifact([new_text_part(text)], artifact_id="answer", append=True, last_chunk=True)
        await task.complete()

    async def cancel(self, context, event_queue):
        heard.append("cancel")
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


binding, streaming = sys.argv[1], sys.argv[2] == "true"
listener = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{listener.getsockname()[1]}"
card = AgentCard(
    name="booking",
    description="Books tables",
    version="1",
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="book", name="book", description="Books a table", tags=["tables"])],
    capabilities=AgentCapabilities(streaming=streaming),
    supported_interfaces=[AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")],
)
handler = DefaultRequestHandler(Booking(), InMemoryTaskStore(), card)
routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/"), *create_rest_routes(handler)]
print(url, flush=True)
uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="error")).run([listener])
