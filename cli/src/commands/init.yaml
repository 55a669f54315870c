# Doorstep's configuration. `doorstep apply doorstep.yaml --dry-run` shows what applying it would change.

# `apply --prune` deletes only what this owner has applied, and nothing that the API or another file made.
owner: doorstep

channels:
  - id: orders
    name: Order events
    # tenant: acme                 # a message reaches only its own tenant's channels
    type: webhook                  # or slack, teams, discord, telegram, whatsapp, sms, email, sqs, sns, eventbridge
    config:
      url: http://127.0.0.1:4000/hooks   # where `doorstep listen` listens
      # method: POST               # or PUT, PATCH
      # headers:
      #   Authorization: Bearer ${ORDERS_TOKEN}   # ${NAME} reads the environment

    # Without a secret one is generated, and `doorstep channels secret orders` prints it.
    # secret: ${ORDERS_SECRET}

    retry_policy:
      preset: standard             # 10 attempts over 3 days, as Standard Webhooks advises
      timeout_ms: 15000
      # retry_on: [404]            # besides 408, 425, 429, 5xx and network errors
    # Or spell the waits out:
    # retry_policy: {schedule: [5s, 5m, 2h, 10h]}
    # With no retry_policy, there are 5 attempts in 20 minutes.

    # rate_limit: 50/s             # or /m, /h
    # circuit_breaker: {failures: 5, probe_after: 30s}   # or false
    # tracking: status             # failures and ids are cheaper; full keeps sent activities

    # transformations:
    #   - {type: add_prefix, prefix: "[shop] "}
    #   - {type: content_filter, block_patterns: [password], ignore_case: true}
    #   - type: script
    #     source: |
    #       function transform(activity, channel) {
    #         delete activity.card;
    #         return activity;
    #       }

# Rules route messages that name no channel. `doorstep rules test FILE` explains where one would go.
rules:
  - id: order-events
    when: {field: type, op: glob, value: "order.*"}
    channels: [orders]

# A tenant's own channel can receive events such as delivery.failed.
# tenants:
#   - {id: default, events_channel: orders}
