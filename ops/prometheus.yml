# Scrapes one user's hub. The file holds a token of the hub's, and only Prometheus may read it.
scrape_configs:
  - job_name: clined
    authorization:
      credentials_file: /etc/prometheus/clined.token
    static_configs:
      - targets: ["127.0.0.1:25463"]
