apiVersion: 1
datasources:
  - {name: Prometheus, type: prometheus, access: proxy, url: "http://gpusim:9090", isDefault: true}
