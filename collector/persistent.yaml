# Add this after config.yaml to keep requests on disk until Valkey has them. See
# docs/collector.md.
extensions:
  file_storage:
    directory: ${env:QUEUE_DIR:-/var/lib/otelcol-enginestats}
    create_directory: true
    fsync: true

exporters:
  enginestats:
    sending_queue:
      storage: file_storage
      wait_for_result: false # the disk has the request, so the sender need not wait
      queue_size: 100000 # requests

service:
  extensions: [file_storage]
