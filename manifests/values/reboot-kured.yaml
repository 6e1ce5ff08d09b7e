# Hands a node whose GPUs are empty to kured, which drains its other pods, reboots it and uncordons it.
# Switch repair.enabled on in your own values. Give kured --period=1m: by default it looks once an
# hour, and gpuwarden waits no longer than that for the reboot.
policy:
  repair:
    reboot:
      spec:
        containers:
          - name: reboot
            command:
              - sh
              - -c
              # A pod that starts late, or again, must not reboot a node that has just booted.
              - |
                read -r boot < /proc/sys/kernel/random/boot_id || exit
                [ "$boot" = "$BOOT_ID" ] || { echo "the node has rebooted already"; exit 0; }
                touch /sentinel/reboot-required
            securityContext: {privileged: true, runAsUser: 0}
            env:
              - {name: NVIDIA_VISIBLE_DEVICES, value: void}
            volumeMounts:
              - {name: sentinel, mountPath: /sentinel}
        volumes:
          # Where kured's default --reboot-sentinel is. A reboot empties it.
          - name: sentinel
            hostPath: {path: /var/run, type: Directory}
