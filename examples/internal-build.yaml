# A build that may only download, from two services inside a company's network.
#
#   sudo keyweir run --policy examples/internal-build.yaml -- make
version: 1
egress:
  - host: packages.corp.example
    ports: [443, 8443]
    addresses: [10.20.0.0/16]
    credential: packages
    http:
      - allow: GET,HEAD /**
  - host: 10.20.0.5
    protocol: http
    ports: [8080]
    addresses: [10.20.0.5]
    http:
      - allow: GET /cache/**
credentials:
  packages:
    from: file:/etc/keyweir/packages.token
    placeholder: {env: PACKAGES_TOKEN}
    header: Authorization
    value: "Token {}"
files:
  read: [~/.nvm]
  write: [/var/cache/app]
