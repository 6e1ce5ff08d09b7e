"""The controller's HTTP server."""

import socket

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from gpuwarden.daemon import Background
from gpuwarden_controller.caches import Caches


def application(caches: Caches, background: Background) -> FastAPI:
    app = FastAPI(title="gpuwarden", docs_url=None, redoc_url=None)

    @app.get("/healthz", include_in_schema=False)
    async def healthz() -> Response:
        if dead := background.dead:
            return PlainTextResponse(f"dead: {', '.join(dead)}\n", 503)
        return PlainTextResponse("ok\n")

    @app.get("/readyz", include_in_schema=False)
    async def readyz() -> Response:
        return PlainTextResponse("ok\n") if caches.synced else PlainTextResponse("syncing\n", 503)

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return app


async def serve(app: FastAPI, server: socket.socket) -> None:
    config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off")
    # `serve` would take over the stop signals, which belong to the whole daemon.
    await uvicorn.Server(config)._serve([server])
