# The registry on PostgreSQL, reachable from this machine only. docs/operating.md has the steps.
services:
  registry:
    build: .
    environment:
      SEALPACK_REGISTRY_DATABASE: postgres://sealpack@postgres/sealpack
      SEALPACK_REGISTRY_PUBLIC_URL: ${SEALPACK_PUBLIC_URL:-http://127.0.0.1:7878}
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a database password, and put it in .env}
    ports:
      - 127.0.0.1:7878:7878
    volumes:
      - registry:/data
    depends_on:
      postgres:
        condition: service_healthy
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    stop_grace_period: 25s

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sealpack
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a database password, and put it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sealpack]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  registry:
  postgres:
