# Amend with its own Postgres. docs/deploying.md says what to put in .env.
services:
  amend:
    build: .
    ports:
      - 127.0.0.1:8080:8080
    environment:
      DATABASE_URL: postgres://amend@postgres/amend?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      AMEND_ADMIN_TOKEN: ${AMEND_ADMIN_TOKEN:?set it in .env}
      AMEND_ENCRYPTION_KEY: ${AMEND_ENCRYPTION_KEY:?set it in .env}
      # These pass through only when they are set.
      AMEND_AZURE_SCOPES:
      AZURE_TENANT_ID:
      AZURE_CLIENT_ID:
      AZURE_CLIENT_SECRET:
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
      POSTGRES_USER: amend
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=amend]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

volumes:
  postgres:
