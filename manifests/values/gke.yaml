driver:
  root: /home/kubernetes/bin/nvidia
# GKE admits the system priority classes only in namespaces that have a quota for them.
controller:
  priorityClassName: ""
probe:
  priorityClassName: ""
