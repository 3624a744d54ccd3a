# NATS, a front service and two workers, which host the members of the debate example. See docs/nats.md.
#
#   export NATS_TOKEN=$(openssl rand -hex 24) CONCLAVE_TOKEN=$(openssl rand -hex 24)
#   docker compose up --build --wait
name: conclave

x-conclave: &conclave
  build: .
  init: true
  restart: unless-stopped
  # Longer than `drain`, so that calls under way can finish.
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    nats: { condition: service_healthy }
  configs:
    - { source: project, target: /project/conclave.yaml }

x-nats-client: &nats-client
  NATS_URL: nats://nats:4222
  NATS_TOKEN: ${NATS_TOKEN:?set it to a long random text}

services:
  nats:
    image: nats:2.10.27-alpine
    command: [--jetstream, --store_dir, /data, --port, "4222", --http_port, "8222", --auth, "${NATS_TOKEN}"]
    restart: unless-stopped
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["jetstream:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s

  front:
    <<: *conclave
    command: [serve, --host, 0.0.0.0, --port, "3000"]
    environment:
      <<: *nats-client
      CONCLAVE_TOKEN: ${CONCLAVE_TOKEN:?set it to a long random text}
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["front:/project/.conclave"]
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:3000/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *conclave
    command: [worker, --group, solvers]
    environment: *nats-client
    deploy: { replicas: 2 }
    healthcheck:
      test: [CMD, conclave, workers, --check]
      interval: 15s
      start_period: 30s

configs:
  project:
    content: |
      entry: panel
      nats:
        url: $${NATS_URL}
        token: "$${NATS_TOKEN}"
      agents:
        panel: { mode: debate, members: [analogy, keywords, units], rounds: 2, expose: true }
        analogy: { use: /app/examples/debate/analogy.ts, group: solvers, idempotent: true }
        keywords: { use: /app/examples/debate/keywords.ts, group: solvers, idempotent: true }
        units: { use: /app/examples/debate/units.ts, group: solvers, idempotent: true }

volumes:
  jetstream:
  front:
