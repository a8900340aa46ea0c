apiVersion: v2
name: gputl
description: A Prometheus exporter that says whether each NVIDIA GPU is fit for work, and who holds it
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.19.0-0"
keywords: [gpu, nvidia, prometheus, monitoring]
