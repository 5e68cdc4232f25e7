"""The routes."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import Receive, Scope, Send

from tinyvllm import LLM, __version__
from tinyvllm.config import MAX_BODY_BYTES, MAX_QUEUE
from tinyvllm.server.async_engine import AsyncEngine, Job
from tinyvllm.server.engine_process import EngineProcess
from tinyvllm.server.errors import ApiError
from tinyvllm.server.guards import check_key, guard, read_body
from tinyvllm.server.metrics import registry_of
from tinyvllm.server.offloading import Offloader
from tinyvllm.server.orders import Reader
from tinyvllm.server.protocol import Json
from tinyvllm.server.replies import Chat, Completion, Reply
from tinyvllm.server.turnstile import Turnstile

Result = TypeVar("Result")


class _Events(StreamingResponse):
    """Starlette would start two more tasks to watch for a disconnect, which ends a job anyway."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.stream_response(send)


def create_app(
    llm: LLM | EngineProcess,
    name: str,
    api_key: str | None = None,
    max_body_bytes: int = MAX_BODY_BYTES,
    max_queue: int = MAX_QUEUE,
    *,
    allowed_origins: Sequence[str] = (),
    tool_call_parser: str | None = None,
) -> FastAPI:
    """While the app runs, nothing else may use `llm`."""
    engine = AsyncEngine(llm, max_queue)
    reader = Reader(engine.model, name, engine.capacity, tool_call_parser)
    offloader, registry = Offloader(reader, engine.check_open), registry_of(engine, name)
    watchers = set[asyncio.Task[None]]()
    card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "tinyvllm"}
    card |= {"root": name, "parent": None, "max_model_len": engine.model.max_model_len}

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await engine.start()
        yield
        offloader.close()
        await engine.stop()

    async def authorize(request: Request) -> None:
        check_key(request, api_key)

    async def read(request: Request, method: Callable[[Reader, bytes], Result]) -> Result:
        return await offloader.run(method, await read_body(request, max_body_bytes))

    async def close_when_over(request: Request, job: Job) -> None:
        """The same message comes when the client leaves, and when the reply is complete."""
        try:
            while (await request.receive())["type"] != "http.disconnect":
                pass
        finally:
            engine.close(job)

    async def answer(request: Request, reply: Reply) -> Response:
        engine.submit(reply.job)
        watchers.add(watcher := asyncio.create_task(close_when_over(request, reply.job)))
        watcher.add_done_callback(watchers.discard)
        await reply.job.receive()
        if reply.order.stream:
            return _Events(reply.events(), media_type="text/event-stream")
        return Response(await reply.whole(), media_type="application/json")

    keyed = APIRouter(dependencies=[Depends(authorize)])

    @keyed.post("/v1/completions")
    async def completions(request: Request) -> Response:
        engine.check_room()
        order = await read(request, Reader.completion)
        return await answer(request, Completion(order, name, engine.model.tokenizer))

    @keyed.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        engine.check_room()
        order = await read(request, Reader.chat)
        return await answer(request, Chat(order, name, engine.model.tokenizer))

    @keyed.get("/v1/models")
    async def models() -> Json:
        return {"object": "list", "data": [card]}

    @keyed.get("/v1/models/{wanted:path}")
    async def one_model(wanted: str) -> Json:
        reader.check_name(wanted)
        return card if wanted else await models()

    @keyed.post("/tokenize")
    async def tokenize(request: Request) -> Response:
        return Response(await read(request, Reader.tokenize), media_type="application/json")

    @keyed.post("/detokenize")
    async def detokenize(request: Request) -> Response:
        return Response(await read(request, Reader.detokenize), media_type="application/json")

    app = FastAPI(title="tinyvllm", lifespan=lifespan, openapi_url=None)
    app.state.engine = engine
    app.include_router(keyed)
    guard(app, allowed_origins)
    app.add_middleware(Turnstile)

    @app.get("/version")
    async def version() -> Json:
        return {"version": __version__}

    @app.get("/health")
    async def health() -> Response:
        if engine.failure:
            raise ApiError(503, "The engine has failed. The server's log says why.")
        return Response()

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app
