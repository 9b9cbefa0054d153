#!/bin/sh
# network.sh switch COMMAND...: runs mpirun on a bridge. It must be in a network namespace of its own.
# network.sh ADDRESS COMMAND...: is mpirun's ssh. It runs the command in a new namespace, whose link weir0 goes to that bridge.
set -eu
place=$1
shift
if [ "$place" = switch ]; then
  ip link set lo up
  ip link add name weirbridge up type bridge
  ip address add 10.0.0.254/24 dev weirbridge
  WEIR_SWITCH=$$ exec "$@"
fi
node=node${place##*.}
unshare --net --uts sh -ec "
  hostname $node
  ip link set lo up
  ip link add name weir0 up type veth peer name $node netns $WEIR_SWITCH
  ip address add $place/24 dev weir0
  nsenter --target $WEIR_SWITCH --net ip link set dev $node master weirbridge up
  $*"
