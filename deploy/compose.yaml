# Two gateways on one Redis. docs/operators/running.md explains the choices.
#
# COUNTERSIGN_DIR is a folder with countersign.yaml, policy/ and keys/, and
# COUNTERSIGN_USER is the uid that owns it. countersign.yaml needs these lines:
#
#   state: redis://redis:6379
#   redis: {password: {env: REDIS_PASSWORD}}
#   listen: {agents: "0.0.0.0:8080", console: "0.0.0.0:8081", metrics: "0.0.0.0:8082"}
#   public_url: {agents: "http://gateway:8080", console: "http://localhost:8081"}
name: countersign

services:
  gateway:
    build: ..
    command: [serve, -c, /etc/countersign/countersign.yaml]
    user: ${COUNTERSIGN_USER:?the uid that owns the folder}
    read_only: true
    cap_drop: [ALL]
    volumes:
      - ${COUNTERSIGN_DIR:?the folder with countersign.yaml}:/etc/countersign:ro
    environment: # the secrets that countersign.yaml names
      REDIS_PASSWORD: ${REDIS_PASSWORD:?}
      SUPPORT_BOT_SECRET:
      SHOP_READ_KEY:
      SHOP_WRITE_KEY:
    ports:
      - 127.0.0.1:8081-8082:8081 # each replica's console
    networks: [agents, state, outside]
    deploy:
      replicas: 2
    depends_on:
      redis: {condition: service_healthy}
    restart: unless-stopped
    stop_grace_period: 150s # lets the sends in progress finish

  redis:
    image: redis:7
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
    volumes:
      - state:/data
    networks: [state]
    restart: unless-stopped

networks:
  # Put the agent on this network, with http://gateway:8080 as its base URL. It can then
  # reach neither the shop nor Redis. Give it a proxy that allows only its model's API.
  agents: {internal: true}
  state: {internal: true}
  outside: {} # the gateways reach the shop and the issuer through this network

volumes:
  state:
