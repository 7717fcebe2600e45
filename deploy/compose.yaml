# A small cluster on one machine. See docs/cluster.md.
#
#   export PROJECT=/path/to/your/project POSTGRES_PASSWORD=... TEMPORAL_DB_PASSWORD=...
#   docker compose -f deploy/compose.yaml up -d
#   docker compose -f deploy/compose.yaml exec worker hyperchart run CHART --temporal temporal:7233
#
# No port is published: whoever reaches Postgres can run commands on every worker.
name: hyperchart

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: hyperchart
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - journal:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, hyperchart]
      interval: 5s
      retries: 12

  # Temporal's own database. It needs no backup, and is apart so that Temporal has no way into the journal.
  temporal-db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${TEMPORAL_DB_PASSWORD:?choose a password}
    volumes:
      - temporal:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, temporal]
      interval: 5s
      retries: 12

  # This image makes its tables and the namespace `default` when it first starts.
  temporal:
    image: temporalio/auto-setup:1.29.1
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: temporal-db
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?choose a password}
    depends_on:
      temporal-db: {condition: service_healthy}

  # A worker exits if Temporal is not up yet, and is started again.
  worker:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [hyperchart, worker, --temporal, "temporal:7233", --slots, "4", --drain, "60"]
    restart: unless-stopped
    init: true
    stop_grace_period: 80s
    deploy:
      replicas: 2
    # Every replica mounts the project at one path, so under one name they are one host to its runs.
    hostname: workers
    working_dir: /project
    environment:
      HYPERCHART_STORE: postgresql://hyperchart@postgres/hyperchart
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
      HYPERCHART_HOME: /var/lib/hyperchart/home
      HYPERCHART_BLOBS: ${HYPERCHART_BLOBS:-/var/lib/hyperchart/blobs}
    env_file:
      - {path: worker.env, required: false} # Keys for models, and the AWS variables for an s3:// address.
    volumes:
      - ${PROJECT:?name the folder with your charts}:/project
      - files:/var/lib/hyperchart
    depends_on:
      postgres: {condition: service_healthy}
      temporal: {condition: service_started}

volumes:
  journal:
  temporal:
  files:
