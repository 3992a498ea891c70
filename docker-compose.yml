# `docker compose up` serves ./models at http://127.0.0.1:8000. There are three more profiles.
#
# Two replicas behind nginx, at port 8080:
#   docker compose --profile replicas up --detach proxy
# To move to a new build, replace one at a time. SIGHUP makes nginx look up its new address:
#   for replica in replica-1 replica-2; do
#     docker compose up --detach --build --wait "$replica"
#     docker compose exec proxy kill -HUP 1
#   done
#
# A server that keeps its prediction log in PostgreSQL, at port 8001:
#   docker compose --profile record up --detach --wait recording
#   docker compose exec recording fitserve monitor titanic
# For the replicas to share that log, start `database` and give them the same FITSERVE_RECORD.
#
# An S3 server at port 8333, and a server of its bucket at port 8002:
#   docker compose --profile bucket up --detach --wait storage
#   export AWS_ENDPOINT_URL=http://127.0.0.1:8333
#   export AWS_ACCESS_KEY_ID=fitserve AWS_SECRET_ACCESS_KEY=fitserve
#   fitserve copy titanic --to s3://models && fitserve promote titanic 1 --models s3://models
#   docker compose --profile bucket up --detach from-bucket
name: fitserve

x-confined: &confined
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 60s

x-server: &server
  <<: *confined
  build: .
  volumes: ["./models:/models:ro"]
  # A name with no value is passed on from your shell or .env, if it is set there.
  environment: &environment
    FITSERVE_API_KEYS:
    FITSERVE_CORS_ORIGINS:
    FITSERVE_DEFAULT_MODEL:
    FITSERVE_RECORD:
    FITSERVE_RECORD_DAYS:
    FITSERVE_WORKERS:
    PGPASSWORD: &password ${POSTGRES_PASSWORD:-fitserve}

services:
  fitserve:
    <<: *server
    ports: ["127.0.0.1:8000:8080"]

  replica-1: &replica
    <<: *server
    profiles: [replicas]
    command: [serve, --drain-delay, "1"]

  replica-2: *replica

  proxy:
    <<: *confined
    profiles: [replicas]
    image: nginx:stable-alpine
    user: "101:101"
    entrypoint: [nginx, -p, /tmp, -e, stderr, -c, /etc/nginx/nginx.conf]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      replica-1: {condition: service_healthy}
      replica-2: {condition: service_healthy}

  recording:
    <<: *server
    profiles: [record]
    environment:
      <<: *environment
      FITSERVE_RECORD: postgresql://fitserve@database/fitserve
    ports: ["127.0.0.1:8001:8080"]
    depends_on:
      database: {condition: service_healthy}

  # It has no port, so only these services can reach it.
  database:
    <<: *confined
    profiles: [record]
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: fitserve
      POSTGRES_PASSWORD: *password
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    volumes: ["record:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fitserve]
      interval: 2s
      retries: 30

  from-bucket:
    <<: *server
    profiles: [bucket]
    volumes: []
    environment:
      <<: *environment
      FITSERVE_MODELS: s3://models
      AWS_ENDPOINT_URL: http://storage:8333
      AWS_ACCESS_KEY_ID: fitserve
      AWS_SECRET_ACCESS_KEY: &secret ${STORAGE_SECRET:-fitserve}
    ports: ["127.0.0.1:8002:8080"]
    depends_on:
      storage: {condition: service_healthy}

  # Only its S3 port asks for a key, so its other parts listen within the container.
  storage:
    <<: *confined
    profiles: [bucket]
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    entrypoint: [weed]
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: fitserve
      AWS_SECRET_ACCESS_KEY: *secret
    volumes: ["bucket:/data"]
    ports: ["127.0.0.1:8333:8333"]
    # The first check makes the bucket.
    healthcheck:
      test:
        - CMD-SHELL
        - >-
          curl -fs -X POST http://127.0.0.1:8888/buckets/models/;
          curl -fs http://127.0.0.1:8888/buckets/models/ && curl -fs http://127.0.0.1:8333/healthz
      interval: 5s
      retries: 12

volumes:
  bucket:
  record:
