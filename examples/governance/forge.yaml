agent_id: payments
version: 1.0.0
direct_calls: true

tools:
  - {name: refund, python: "tools:refund"}
  - {name: close_account, python: "tools:close_account"}

auth:
  providers:
    - type: oidc
      settings: {issuer: "http://127.0.0.1:9400", audience: forge}

security:
  hooks: ["hooks:whole_cents"]  # MODIFY

  guardrails:
    deny_commands:  # DENY
      - {pattern: "^FRAUD-", message: "orders under investigation cannot be refunded"}

  step_up:  # STEP_UP
    enabled: true
    acr_hierarchy: [password, mfa]
    tools: {close_account: mfa}

  groups:
    finance: [ana@corp.com, bo@corp.com, cy@corp.com]

  defer:  # DEFER
    enabled: true
    tools:
      refund:
        when: args.amount > 100  # Otherwise ALLOW.
        to: finance
        approvers: ["group:finance"]
        quorum: 2
        four_eyes: true
        editable: true
        timeout: 4h
