# Saves nvidia-bug-report.sh's output, and lets the repair begin by making /scratch/done.
# Kubernetes rewrites a dollar sign before a bracket or another, so neither is here.
trap 'exit 0' TERM

# In blocks of 512 bytes: 64 MiB. The report has the node's logs, so only root may read it.
ulimit -f 131072
umask 077

save() {
  name=/reports/$GPU_UUID-`date -u +%Y%m%dT%H%M%SZ`
  ls -t /reports/GPU-*Z.log* 2>/dev/null | tail -n +8 | while read -r old; do rm -f "$old"; done
  timeout -s KILL "$WAIT_SECONDS" chroot /driver-root \
    nvidia-bug-report.sh --output-file /tmp/report.log >/scratch/said 2>&1
  echo "nvidia-bug-report.sh ended with code $?" >>/scratch/said
  # What a script that was cut short has written is worth keeping.
  for ending in log.gz log; do
    [ -s "/scratch/report.$ending" ] && cp "/scratch/report.$ending" "$name.$ending" && kept=$name.$ending && break
  done
  [ "$kept" ] || { kept=$name.log.failed; cp /scratch/said "$kept"; }
  sync "$kept"
  echo "saved ${kept##*/}"
}

if [ ! -e /scratch/done ]; then
  # The script, or the disk, may hang beyond the reach of any signal, so the limit is kept apart.
  { save; touch /scratch/done; } &
  { sleep "$WAIT_SECONDS"; sleep 5; touch /scratch/done; } &
fi
while :; do
  sleep 3600 &
  wait $!
done
