# shellcheck shell=bash
# `rdmatrace doctor` on a sound host, and on ones that each lack something.
# Devices: rxe
HOSTS=1 CPUS=1

cases() { printf '%s\n' sound as_limited_user without_nodes without_provider without_lttng wrong_gid_setting without_address port_down without_device; }

doctor() { "$@" rdmatrace doctor --json >doctor.json; }
hiding() { unshare -m sh -c "mount -t tmpfs none $1 && "'exec "$@"' sh "${@:2}"; }

doctor_finds() { # STATUS FINDINGS
  equal "$(jq -r '[.findings[] | "\(.severity) \(.id)"] | join(", ")' doctor.json)" "$2" findings
  equal "$(cat a.status)" "$1" "exit status"
}

run_sound() { rdmatrace doctor >doctor.txt && doctor; }
check_sound() {
  doctor_finds 0 ""
  equal "$(jq -c '[.can_record, (.devices[0] | .name, (.ports[0] | .gid_index, .addresses))]' doctor.json)" '[true,"rxe0",1,["198.51.100.1"]]'
  has doctor.txt "GID index 1 (198.51.100.1, RoCE v2, eth0)  <- use this one"
  has doctor.txt "address for rdma_cm: 198.51.100.1"
}

run_as_limited_user() { ulimit -l 64 && doctor as_user; }
check_as_limited_user() { doctor_finds 1 "error mr.memlock-limit"; }

run_without_nodes() { doctor hiding /dev/infiniband; }
check_without_nodes() { doctor_finds 1 "error host.device-node-missing, warning host.cm-module-missing"; }

run_without_provider() { doctor hiding /etc/libibverbs.d; }
check_without_provider() { doctor_finds 1 "error host.no-provider"; }

run_without_lttng() { doctor hiding "$BUILD/lib/rdmatrace"; }
check_without_lttng() { doctor_finds 0 "warning host.cannot-record"; }

run_wrong_gid_setting() { NCCL_IB_GID_INDEX=3 doctor; }
check_wrong_gid_setting() {
  doctor_finds 1 "error qp.gid-index"
  equal "$(jq -c '.findings[0] | [.time, .device, .port, .qp, .peer, .values]' doctor.json)" \
    '[null,"rxe0",1,null,null,{"variable":"NCCL_IB_GID_INDEX","gid_index":3,"suggested_gid_index":1}]' "the finding's data"
}

# These change the guest for good, so they come last.
run_without_address() { ip address flush dev eth0 && doctor; }
check_without_address() { doctor_finds 0 "warning cm.address-not-rdma"; }

run_port_down() { ip link set eth0 down && doctor; }
check_port_down() { doctor_finds 1 "error host.port-down"; }

run_without_device() { rdma link delete rxe0 && doctor; }
check_without_device() { doctor_finds 1 "error host.no-device"; }
