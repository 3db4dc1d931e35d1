# The same for compose.replicas.yaml. The database is one that the script starts on the host.
services:
  kanbridge:
    environment:
      KANBRIDGE_DATABASE_URL: ${TEST_DATABASE_URL}
  kanbridge-2:
    image: kanbridge-kanbridge
    build: !reset null
    pull_policy: never
    network_mode: host
    networks: !reset []
    ports: !reset []
    environment:
      KANBRIDGE_DATABASE_URL: ${TEST_DATABASE_URL}
      KANBRIDGE_LISTEN: 127.0.0.1:0
