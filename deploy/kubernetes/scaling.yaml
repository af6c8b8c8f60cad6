# Needs KEDA. Parked calls use no worker, so they are rightly left out of the query.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: forge-worker
spec:
  scaleTargetRef: {name: forge-worker}
  minReplicaCount: 2
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # If this Prometheus scrapes another fleet too, select this one: {namespace="..."}.
        query: max(forge_queue_depth) + max(forge_busy_slots)
        threshold: "32"  # Half of a worker's slots.
        ignoreNullValues: "false"  # An outage gives no data, which must not read as no work.
