# This scrapes the simulated cluster. For a real cluster, put your own service discovery in place of gpusim's.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [../alerts/*.yml]
scrape_configs:
  - job_name: gputl
    http_sd_configs:
      - {url: "http://127.0.0.1:9836/sd", refresh_interval: 15s}
