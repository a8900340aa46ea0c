# A few sums for the whole cluster, to federate or to keep for years. No alert, dashboard or command needs them.
groups:
  - name: gputl-recording
    interval: 1m
    rules:
      - record: model:gpu_info:count
        expr: count by (model) (gpu_info)

      - record: model:gpu_allocated:sum
        expr: |
          sum by (model) (
            gpu_allocated
            * on (job, instance, uuid) group_left (model) group by (job, instance, uuid, model) (gpu_info)
          )

      - record: model:gpu_utilization_ratio:sum
        expr: |
          sum by (model) (
            gpu_utilization_ratio
            * on (job, instance, uuid) group_left (model) group by (job, instance, uuid, model) (gpu_info)
          )

      - record: model:gpu_memory_used_bytes:sum
        expr: |
          sum by (model) (
            gpu_memory_used_bytes
            * on (job, instance, uuid) group_left (model) group by (job, instance, uuid, model) (gpu_info)
          )

      - record: model:gpu_power_watts:sum
        expr: |
          sum by (model) (
            gpu_power_watts
            * on (job, instance, uuid) group_left (model) group by (job, instance, uuid, model) (gpu_info)
          )

      - record: state:gpu_health_state:sum
        expr: sum by (state) (gpu_health_state)
