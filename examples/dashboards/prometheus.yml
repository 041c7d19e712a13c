# Scrapes one node on this machine. For a fleet, list each node's address and give its login and authority here.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: linewatch
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # For a page with a password. The viewer's is enough.
    # authorization:
    #   credentials_file: page-password
