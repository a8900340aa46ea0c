rule_files: [../recording.yml]
tests:
  - name: two GPUs of one model
    interval: 1m
    input_series:
      - {series: 'gpu_info{uuid="a", model="H100"}', values: "1"}
      - {series: 'gpu_info{uuid="b", model="H100"}', values: "1"}
      - {series: 'gpu_allocated{uuid="a"}', values: "1"}
      - {series: 'gpu_allocated{uuid="b"}', values: "0"}
      - {series: 'gpu_power_watts{uuid="a"}', values: "600"}
      - {series: 'gpu_power_watts{uuid="b"}', values: "70"}
    promql_expr_test:
      - expr: '{__name__=~"model:.*"}'
        eval_time: 0m
        exp_samples:
          - {labels: 'model:gpu_info:count{model="H100"}', value: 2}
          - {labels: 'model:gpu_allocated:sum{model="H100"}', value: 1}
          - {labels: 'model:gpu_power_watts:sum{model="H100"}', value: 670}
