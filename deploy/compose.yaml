# Start it with `make up`, which writes the secrets to .env beside this file.
name: stockade

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

services:
  server:
    <<: *confined
    image: stockade-server
    build: { context: .., target: server }
    environment:
      POSTGRES_URL: postgres://stockade:${POSTGRES_PASSWORD:?run make up}@postgres/stockade
      REDIS_URL: &redis redis://:${REDIS_PASSWORD:?run make up}@redis:6379/0
    ports: ["127.0.0.1:${PORT:-8080}:8080"]
    networks: [outside, records, queue]
    volumes: ["server:/var/lib/stockade"]
    tmpfs: [/tmp]
    stop_grace_period: 320s
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 5s
      start_period: 120s

  # It reaches Redis and nothing else.
  worker:
    <<: *confined
    image: stockade-worker
    build: { context: .., target: worker }
    environment:
      REDIS_URL: *redis
    networks: [queue]
    volumes: ["worker:/var/lib/stockade"]
    tmpfs: [/tmp, /run]
    cgroup: private
    # Namespaces and mounts; a UID for each jail; and reaching the files and processes of those UIDs.
    cap_add: [SYS_ADMIN, SETPCAP, SETUID, SETGID, CHOWN, DAC_OVERRIDE, FOWNER, KILL]
    # Docker's own profiles refuse pivot_root, keyctl and mount. Each jail has a far narrower filter.
    security_opt: ["no-new-privileges:true", "seccomp:unconfined", "apparmor:unconfined"]
    ulimits: { core: 1 }
    stop_grace_period: 370s
    depends_on:
      redis: { condition: service_healthy }

  postgres:
    <<: *confined
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: stockade
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    networks: [records]
    # The socket's folder is a volume, which keeps its owner where a tmpfs would not.
    volumes: ["postgres:/var/lib/postgresql/data", "socket:/var/run/postgresql"]
    tmpfs: [/tmp]
    healthcheck:
      # Over TCP, which the image's first-time set-up does not answer on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=stockade]
      interval: 2s
      start_period: 60s

  redis:
    <<: *confined
    image: redis:7.4
    user: redis
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run make up}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make up}
    networks: [queue]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      start_period: 30s

networks:
  outside:
  records: { internal: true }
  queue: { internal: true }

volumes:
  server:
  worker:
  postgres:
  socket:
