# docker compose up                             one server, at http://127.0.0.1:8000
# docker compose --profile replicas up proxy    two behind nginx, at http://127.0.0.1:8080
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
  environment:
    FITSERVE_API_KEYS:
    FITSERVE_CORS_ORIGINS:
    FITSERVE_DEFAULT_MODEL:
    FITSERVE_WORKERS:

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
