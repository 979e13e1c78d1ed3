# The first process of a node's namespaces. It runs in the node's folder, with
# its settings in the environment (see startNode).
set -eu
[ $$ = 1 ] || { echo "only the lab starts a node" >&2; exit 1; }

# The node's mounts never go out.
mount --make-rslave /
mount -t proc proc /proc
umount -l /sys
mount -t sysfs sysfs /sys
for dir in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs $dir; done

if [ -z "$HIERARCHIES" ]; then
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mkdir /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
  for controller in $(cat /sys/fs/cgroup/cgroup.controllers); do
    echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
  done
else
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for hierarchy in $HIERARCHIES; do
    dir=/sys/fs/cgroup/${hierarchy#name=}
    mkdir "$dir"
    case $hierarchy in name=*) hierarchy=none,$hierarchy ;; esac
    mount -t cgroup -o "$hierarchy" cgroup "$dir"
  done
fi

# kubelet writes these machine-wide settings. Private files that already hold
# its values keep the machine's own untouched.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

echo "$NODE" >/proc/sys/kernel/hostname
echo 1 >/proc/sys/net/ipv4/ip_forward
[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
ip link set lo up
ip address add "$ADDRESS/24" dev eth0
ip link set eth0 up
ip route add "$LAB_RANGE" via "$HUB"

mkdir cni
cat >cni/lab.conflist <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$NODE_PODS"}]], "routes": [{"dst": "$LAB_RANGE"}]}}]}
END

# restrict_oom_score_adj: without CAP_SYS_RESOURCE no pod would start.
cat >containerd.toml <<END
version = 2
root = "$PWD/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
[grpc]
  address = "$PWD/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:lab"
  restrict_oom_score_adj = true
  disable_apparmor = true
  device_ownership_from_security_context = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "$LAB/cni"
    conf_dir = "$PWD/cni"
END

cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$PWD/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
maxPods: 250
kubeAPIQPS: 500
kubeAPIBurst: 1000
registryPullQPS: 0
serializeImagePulls: false
resolvConf: ""
clusterDNS: [$NAME_SERVER]
clusterDomain: $DOMAIN
podLogsDir: $PWD/pod-logs
volumePluginDir: $PWD/plugins
tlsCertFile: $CLUSTER/admin.crt
tlsPrivateKeyFile: $CLUSTER/admin.key
authentication: {x509: {clientCAFile: $CLUSTER/ca.crt}}
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi, nodefs.available: "0%", imagefs.available: "0%"}
END

# The node lasts as long as all of its programs.
start() { { "$@" >"$1.log" 2>&1 || tail -n 8 "$1.log"; kill -TERM 1; } & }
trap 'exit 1' TERM

start containerd --config containerd.toml
until [ -S containerd.sock ]; do sleep 0.1; done
for image in pause busybox; do ctr --address containerd.sock --namespace k8s.io images import "$LAB/$image.tar"; done
start kubelet --config kubelet.yaml --kubeconfig "$CLUSTER/kubeconfig" --root-dir "$PWD/kubelet" \
  --cert-dir "$PWD/kubelet/pki" --node-ip "$ADDRESS" --housekeeping-interval 5m
start kube-proxy --kubeconfig "$CLUSTER/kubeconfig" --cluster-cidr "$CLUSTER_PODS" --bind-address "$ADDRESS" \
  --conntrack-max-per-core 0 --oom-score-adj 0 --iptables-sync-period 5m
wait
