# The agent's side of compose.yaml.
metrics: 127.0.0.1:9464
kafka:
  properties: {bootstrap.servers: "127.0.0.1:9092"}
