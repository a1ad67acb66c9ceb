apiVersion: 1
datasources:
  - name: Prometheus
    uid: keyweir-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    isDefault: true
    jsonData:
      timeInterval: 15s # Prometheus's scrape interval, from which Grafana sizes each rate's window
