# One Kafka node, the encoder, and a simulator that sends it a year of loans.
x-stream-te: &stream-te
  build: .
  configs:
    - source: te
      target: /etc/te.toml

services:
  kafka:
    image: apache/kafka:4.1.1
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 10s
      timeout: 20s
      retries: 12

  # The encoder does not create its input topics.
  topics:
    image: apache/kafka:4.1.1
    entrypoint: [sh, -ec]
    command:
      - >-
        for topic in applications labels; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic $$topic --partitions 4; done
    depends_on:
      kafka:
        condition: service_healthy

  encoder:
    <<: *stream-te
    command: [run, --config, /etc/te.toml]
    restart: on-failure
    stop_grace_period: 30s
    ports:
      - 127.0.0.1:9464:9464
    volumes:
      - state:/data
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"
      interval: 10s
      start_period: 120s
    depends_on:
      topics:
        condition: service_completed_successfully

  simulator:
    <<: *stream-te
    command: [simulate, --config, /etc/te.toml]
    depends_on:
      encoder:
        condition: service_healthy

configs:
  te:
    file: dataflows/compose.toml

volumes:
  kafka:
  state:
