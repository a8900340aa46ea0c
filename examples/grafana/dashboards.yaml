apiVersion: 1
providers:
  - {name: gputl, folder: GPUs, type: file, options: {path: /dashboards}}
