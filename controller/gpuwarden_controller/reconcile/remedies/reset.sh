# The default reset. Kubernetes rewrites a dollar sign before a bracket or another, so neither is here.
smi() { chroot /driver-root nvidia-smi --id="$GPU_UUID" "$@"; }

holders() {
  ls -l /host-proc/[0-9]*/fd/ 2>/dev/null | while read -r line; do
    case $line in
      /host-proc/*) process=${line%/fd/:} ;;
      */dev/nvidia"$GPU_MINOR") echo "$process" ;;
    esac
  done | uniq | head -n 4 | while read -r process; do
    printf ' %s (pid %s)' "`cat "$process/comm"`" "${process##*/}"
  done
}

# A client that is being stopped takes a while to go. Any other failure is not tried again.
reset() {
  began=`date +%s`
  deadline=`expr "$began" + "$WAIT_SECONDS"`
  while :; do
    said=`smi --gpu-reset 2>&1`
    code=$?
    case $code:$said in
      0:*) break ;;
      *[Ii]"n use by another"*) ;;
      *) break ;;
    esac
    if [ "`date +%s`" -ge "$deadline" ]; then
      found=`holders`
      said="$said
held open by${found:- no process that could be found}"
      break
    fi
    sleep 2
  done
  printf '%s\n' "$said"
  return "$code"
}

# Persistence mode holds the GPU open too. A sick GPU may not give its mode.
mode=`smi --query-gpu=persistence_mode --format=csv,noheader`
case $? in 126|127) exit 127;; esac
if [ "$mode" != Disabled ]; then
  trap 'smi --persistence-mode=1 >/dev/null || echo persistence mode is left off' EXIT
  smi --persistence-mode=0 >/dev/null
fi
# The shell waits in `wait`, or it would not act on SIGTERM until a hung reset had returned.
trap 'exit 143' TERM
reset &
wait $!
