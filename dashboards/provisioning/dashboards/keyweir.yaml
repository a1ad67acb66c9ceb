apiVersion: 1
providers:
  - name: keyweir
    folder: keyweir
    type: file
    options:
      path: /etc/grafana/dashboards/keyweir # holds the files of dashboards/grafana/
