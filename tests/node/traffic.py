"""A served model, and a client that follows its EndpointSlices as kube-proxy would."""

import asyncio
import itertools
import time
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from gpuwarden.kube.mirror import Mirror
from gpuwarden.runtime.daemon import Background
from gpuwarden_simulator.sandbox.kinds import ENDPOINT_SLICE
from gpuwarden_simulator.sandbox.serving import PORT, ready_endpoints
from tests.node.supplies import BASE_IMAGE

REQUESTS_A_SECOND = 20
PATIENCE = 180


async def serve_model(cluster, replicas, load_seconds, budget=None):
    """Nothing in its manifest is there for gpuwarden."""
    source = Path(__file__).with_name("model_server.py").read_text()
    container = {
        "name": "main",
        "image": BASE_IMAGE,
        "command": ["python", "-c", source, str(PORT), str(load_seconds)],
        "resources": {"claims": [{"name": "gpu"}]},
        "readinessProbe": {
            "httpGet": {"path": "/ready", "port": PORT},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
        },
        # Any pod needs this, or its server ends before clients have heard that it is going.
        "lifecycle": {"preStop": {"sleep": {"seconds": 2}}},
    }
    pod = {"containers": [container]}
    served = await cluster.serve("model", replicas, budget=budget or {}, pod=pod, wait=False)
    await cluster.until(served.whole, "the model to load", PATIENCE)
    return served


class Traffic:
    """It never retries. A request fails if there is no endpoint, or no 200 within five seconds."""

    def __init__(self, session, replicas):
        self.sent = self.failed = 0
        self.seconds_short = 0.0
        """With fewer endpoints that work than the Deployment has replicas."""
        self.endpoints = {}
        self._session, self._replicas = session, replicas
        self._slices, self._broken = {}, set()
        self._counted_until = time.monotonic()

    def on_slice(self, key, body):
        self.count_time()
        self._slices[key] = body or {}
        self.endpoints = ready_endpoints(list(self._slices.values()))

    def count_time(self):
        now = time.monotonic()
        if self.sent and len(self.endpoints.keys() - self._broken) < self._replicas:
            self.seconds_short += now - self._counted_until
        self._counted_until = now

    async def break_replica(self, pod):
        assert await self._answers(self.endpoints[pod], "/break")
        self.count_time()
        self._broken.add(pod)

    async def send(self, enough):
        started = time.monotonic()
        async with asyncio.TaskGroup() as requests:
            for number in itertools.count():
                await asyncio.sleep(started + number / REQUESTS_A_SECOND - time.monotonic())
                if enough.is_set():
                    return
                requests.create_task(self._request(number))

    async def _request(self, number):
        self.sent += 1
        addresses = sorted(self.endpoints.values())
        if not (addresses and await self._answers(addresses[number % len(addresses)], "/infer")):
            self.failed += 1

    async def _answers(self, address, path):
        try:
            async with self._session.get(f"http://{address}:{PORT}{path}") as response:
                return response.status == 200
        except (aiohttp.ClientError, TimeoutError):
            return False


@asynccontextmanager
async def traffic_to(cluster, served, replicas):
    timeout, enough = aiohttp.ClientTimeout(total=5), asyncio.Event()
    async with aiohttp.ClientSession(timeout=timeout) as session, Background() as background:
        traffic = Traffic(session, replicas)
        mirror = Mirror(cluster.client, ENDPOINT_SLICE, traffic.on_slice, query=served.its_slices)
        background.start("endpoints", mirror.run())
        await mirror.synced.wait()
        sending = asyncio.create_task(traffic.send(enough))
        try:
            await cluster.until(lambda: traffic.sent >= REQUESTS_A_SECOND, "a second of requests")
            yield traffic
        finally:
            enough.set()
            await sending
            traffic.count_time()


async def until_moved(cluster, served, pods):
    """Until these pods have ended, and the Deployment is whole again."""

    async def moved():
        left = {pod["metadata"]["name"] for pod in await cluster.pods()} & set(pods)
        return not left and await served.whole()

    await cluster.until(moved, f"{', '.join(pods)} to be replaced", PATIENCE)
