# The first process of the node's namespaces, in the node's folder. When it ends, so does everything on the node.
set -eu
mount -t proc proc /proc
for dir in /run /var/lib /var/log /usr/libexec; do mount -t tmpfs tmpfs $dir; done
mount --make-rshared /
busybox ip link set lo up
busybox ip link add cni0 type bridge
# Without an address of its own, a bridge takes the lowest of its ports', so a new pod can cut the others off for a minute.
busybox ip link set cni0 address 02:00:0a:58:00:01
busybox ip address add 10.88.0.1/24 dev cni0
busybox ip link set cni0 up
# No proxy runs, so the address of the service "kubernetes" is the node's own.
busybox ip address add 10.0.0.1/32 dev cni0

mkdir cni
cat >cni/10.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "10.0.0.1/32"}]}}]}
END
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = "pause:1"
cni = {conf_dir = "$PWD/cni", bin_dir = "$(dirname "$(command -v containerd)")/../lib/cni"}
END
containerd --config containerd.toml --log-level warn &
until ctr version >/dev/null 2>&1; do sleep 0.1; done
for image in *.tar; do ctr --namespace k8s.io images import "$image"; done

cat >kubelet.yaml <<END
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, featureGates: {KubeletInUserNamespace: true},
 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: AlwaysAllow},
 cgroupsPerQOS: false, enforceNodeAllocatable: [], failSwapOn: false, localStorageCapacityIsolation: false,
 makeIPTablesUtilChains: false, resolvConf: "", evictionHard: {memory.available: 1Mi}, imageGCHighThresholdPercent: 100}
END
kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip 10.88.0.1 --hostname-override node &
echo "the node has started"
read -r _ # until the test closes standard input, or dies
