# This runs the simulated cluster with Prometheus and Grafana:
#   GRAFANA_PASSWORD=... docker compose -f examples/compose.yaml up
# Grafana is then at http://localhost:3000, for the user admin.
name: gputl-demo
services:
  gpusim:
    build: {context: .., dockerfile: deploy/Dockerfile, target: gpusim}
    command: [--topology=/examples/topology.yaml, --policy.dir=/examples/policies, --web.listen-address=:9836]
    volumes: [".:/examples:ro"]
    # Prometheus shares gpusim's network, so that it can use the same prometheus.yml as "make demo".
    ports: ["127.0.0.1:9836:9836", "127.0.0.1:9091:9090"]
  prometheus:
    image: prom/prometheus:v3.5.0
    network_mode: service:gpusim
    command: [--config.file=/gputl/examples/prometheus.yml, --storage.tsdb.path=/prometheus]
    volumes: [".:/gputl/examples:ro", "../alerts:/gputl/alerts:ro"]
  grafana:
    image: grafana/grafana:12.3.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/fleet.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/gputl.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/gputl.yaml:ro
      - ../dashboards:/dashboards:ro
