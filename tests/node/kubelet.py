"""containerd and a kubelet in the node's namespaces, and a control plane that suits them."""

import json
import shutil

from gpuwarden_simulator.sandbox.plane import certificates
from gpuwarden_simulator.sandbox.plane.control_plane import ControlPlane
from gpuwarden_simulator.sandbox.waiting import until
from tests.node.namespaces import API_ADDRESS, GATEWAY, give_to_node
from tests.node.supplies import BASE_IMAGE, DEBIAN

NODE = "node-1"

_CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
sandbox_image = "{image}"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{plugins}"
conf_dir = "{config}"
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/opt"
"""
_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "bridge": "cni0",
    "ipam": {
        "type": "host-local",
        "subnet": f"{GATEWAY.removesuffix('1')}0/24",
        "routes": [{"dst": f"{API_ADDRESS}/32", "gw": GATEWAY}],
    },
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [GATEWAY],  # Nothing answers there, but without one every pod gets a warning.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "1Mi"},
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/volume-plugins",
}


class NodeControlPlane(ControlPlane):
    """Answers pods at the first service address, and gives them tokens and volumes."""

    skipped_admission = ("StorageObjectInUseProtection", "TaintNodesByCondition")

    def __init__(self, binaries, processes):
        super().__init__(binaries, processes, taints=True)
        self.url = f"https://{API_ADDRESS}:443"
        certificates.write_loopback_certificate(self.certificate, self.key, API_ADDRESS)
        self.write_kubeconfig(self.kubeconfig, self.token)

    async def _start(self, name, *flags, **options):
        more = {
            "kube-apiserver": [
                f"--bind-address={API_ADDRESS}",
                "--kubelet-preferred-address-types=InternalIP",
            ],
            "kube-controller-manager": [
                f"--root-ca-file={self.certificate}",
                "--controllers=serviceaccount-controller,root-ca-certificate-publisher-controller",
            ],
        }
        await super()._start(name, *flags, *more.get(name, ()), **options)


async def start_containerd(plane, node):
    config = node.directory / "containerd"
    config.mkdir()
    (config / "pods.conf").write_text(json.dumps(_NETWORK))
    text = _CONTAINERD.format(image=BASE_IMAGE, plugins=DEBIAN / "usr/lib/cni", config=config)
    (config / "config.toml").write_text(text)
    await _start(plane, node, "containerd", f"--config={config}/config.toml")
    await until(lambda: _answers(plane, node), "containerd")
    for archive in sorted(node.directory.glob("*.tar")):
        done = await plane.processes.run(
            node.inside("ctr", "--namespace=k8s.io", "images", "import", archive)
        )
        assert done.returncode == 0, done.stderr


async def start_kubelet(plane, node):
    """Gives the directory in which plugins register."""
    home = node.directory / "kubelet"
    (home / "plugins_registry").mkdir(parents=True)
    (home / "config.json").write_text(json.dumps(_KUBELET))
    shutil.copy(plane.certificate, home)
    text = plane.kubeconfig.read_text().replace(str(plane.directory), str(home))
    (home / "kubeconfig").write_text(text)
    give_to_node(home)
    await _start(
        plane,
        node,
        "kubelet",
        f"--config={home}/config.json",
        f"--kubeconfig={home}/kubeconfig",
        f"--root-dir={home}",
        f"--hostname-override={NODE}",
        f"--node-ip={GATEWAY}",
    )
    return home / "plugins_registry"


async def _answers(plane, node):
    return (await plane.processes.run(node.inside("ctr", "version"))).returncode == 0


async def _start(plane, node, name, *flags):
    log = plane.directory / f"{name}.log"
    plane.components[name] = await plane.processes.start(node.inside(name, *flags), log)
