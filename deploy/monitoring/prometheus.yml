rule_files: [alerts.yml]

scrape_configs:
  - job_name: fogcep
    # A scrape reads the nodes' latest reports, so its interval costs their links nothing.
    scrape_interval: 1m
    metrics_path: /metrics/fleet
    scheme: https
    # From `fogcep token --role read --output read.token`, and the coordinator's DATA/trust.
    authorization: { credentials_file: read.token }
    tls_config: { ca_file: authority.pem }
    static_configs:
      - targets: ["localhost:7400"]
