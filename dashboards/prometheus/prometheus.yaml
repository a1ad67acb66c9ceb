global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: keyweir # KeyweirDown looks for this word in the job's name
    static_configs:
      - targets: ["127.0.0.1:9464"]
