import asyncio
import json
import ssl
from concurrent.futures import ThreadPoolExecutor

from typer.testing import CliRunner

from gpuwarden.kube import kinds
from gpuwarden_controller.cli.main import app
from gpuwarden_simulator.sandbox.plane.certificates import write_loopback_certificate


def may(verb, *resources):
    return [{"apiGroups": ["gpuwarden.dev"], "resources": resources, "verbs": [verb]}]


async def test_reading_holding_forcing_and_releasing_are_separate_permissions(
    sandbox, node, api, connect
):
    uuid = node.uuid(0)
    grants = {
        "nobody": ([], []),
        "reader": (may("list", "gpuquarantines"), []),
        "holder": (may("create", "gpuquarantines/hold"), []),
        "forcer": (may("create", "gpuquarantines/hold", "gpuquarantines/force"), []),
        "releaser": (may("create", "gpuquarantines/release"), []),
        "viewer": ([], ["gpuwarden-viewer"]),
        "operator": ([], ["gpuwarden-operator"]),
    }
    tokens = await asyncio.gather(*(sandbox.token(name, *grant) for name, grant in grants.items()))
    allowed = {}
    for name, token in zip(grants, tokens, strict=True):
        caller = connect(api.controller, token)
        answers = {
            "read": await caller.get("/v1/gpus"),
            "hold": await caller.hold(uuid),
            "force": await caller.hold(uuid, force=True),
            "lift": await caller.delete("/v1/taints/gpu-0.none"),
            "alert": await caller.post("/v1/alertmanager", json={"alerts": []}),
            "release": await caller.post(f"/v1/gpus/{uuid}/release"),
        }
        allowed[name] = {what for what, answer in answers.items() if answer.status_code != 403}
        assert all(answer.status_code < 500 for answer in answers.values())

    holding = {"hold", "lift", "alert"}
    assert allowed.pop("operator") >= {"read", "release", *holding}
    assert allowed == {
        "nobody": set(),
        "reader": {"read"},
        "holder": holding,
        "forcer": {"force", *holding},
        "releaser": {"release"},
        "viewer": {"read"},
    }
    holds = (await sandbox.quarantine(uuid)).spec.holds
    assert {hold.by.rpartition(":")[2] for hold in holds} == {"holder", "forcer", "operator"}


async def test_every_route_needs_a_token_and_the_json_log_never_holds_one(
    sandbox, node, api, connect, admin_token
):
    anonymous, forged = connect(api.controller, None), connect(api.controller, "made-up-token")
    routes = (await anonymous.read("/openapi.json"))["paths"]
    assert {"/v1/taints", "/v1/gpus", "/v1/report"} <= routes.keys()
    for path, methods in routes.items():
        for method in methods:
            for caller in (anonymous, forged):
                answer = await caller.request(method, path, content=b"{")
                assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    for path in ("/", "/metrics", "/healthz", "/readyz"):
        assert (await anonymous.get(path)).status_code == 200
    await api.hold(node.uuid(0), reason="line one\nline two")

    log = api.controller.log()
    assert "hold" in [json.loads(line)["event"] for line in log.splitlines()]
    assert admin_token not in log and "made-up-token" not in log


async def test_a_caller_is_refused_when_the_check_cannot_be_made(sandbox, node, connect):
    groups = ["", "gpuwarden.dev", "resource.k8s.io", "coordination.k8s.io"]
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]
    token = await sandbox.token("reviews-nothing", rules)
    api = connect(await sandbox.start_controller(token=token))

    answer = await api.hold(node.uuid(0))

    assert answer.status_code == 503
    assert "TokenReview" in answer.json()["detail"]
    assert await sandbox.client.list_all(kinds.QUARANTINE) == []
    assert await api.controller.metric("gpuwarden_api_errors_total", code="403") == 1


async def test_a_new_certificate_is_served_without_a_restart_and_a_broken_one_is_not(sandbox):
    chain, key = sandbox.directory / "tls.crt", sandbox.directory / "tls.key"
    chain.write_bytes(sandbox.plane.certificate.read_bytes())
    key.write_bytes(sandbox.plane.key.read_bytes())
    controller = await sandbox.start_controller(f"--tls-cert={chain}", f"--tls-key={key}")
    address = ("127.0.0.1", int(controller.url.rpartition(":")[2]))

    key.write_text("half written")
    await sandbox.until(lambda: controller.metric("gpuwarden_tls_error"), "the refusal")
    write_loopback_certificate(chain, key)

    async def serves_the_new_one():
        return await asyncio.to_thread(ssl.get_server_certificate, address) == chain.read_text()

    await sandbox.until(serves_the_new_one, "the new certificate")


def test_plain_http_off_loopback_needs_its_flag(monkeypatch, tmp_path):
    # Tests listen on loopback only, so that address stands in for a public one.
    monkeypatch.setattr("gpuwarden.runtime.daemon.is_loopback", lambda server: False)
    monkeypatch.setattr("gpuwarden.runtime.logs.configure_logs", lambda: None)

    def error_of(*flags, **variables):
        arguments = ["controller", "--listen=127.0.0.1:0", f"--policy={tmp_path}/none", *flags]
        with ThreadPoolExecutor() as thread:
            return str(
                thread.submit(CliRunner().invoke, app, arguments, env=variables).result().exception
            )

    assert "give --tls-cert and --tls-key, or --insecure-http" in error_of()
    for flag in ("--namespace=..", "--repair-namespace=.."):
        assert "not a namespace's name" in error_of(flag)
    assert "give both" in error_of("--tls-key=key.pem")
    assert f"can't read {tmp_path}/none" in error_of("--insecure-http")
    assert f"can't read {tmp_path}/none" in error_of(GPUWARDEN_INSECURE_HTTP="true")
