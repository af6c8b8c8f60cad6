agent_id: your-own-agent
version: 0.1.0

tools:
  - {name: refund, external: true}
  - {name: Bash, external: true}
  - {name: cli_execute, config: {allowed_binaries: [echo]}}  # Forge runs this one, for MCP and A2A.

gateway: {enabled: true}

auth:
  providers:
    - {type: static_token, name: agent, settings: {token_env: FORGE_AGENT_TOKEN}}

security:
  defer:
    enabled: true
    tools:
      refund: {when: args.amount > 100, editable: true}
      Bash: {timeout: 9m, editable: true}
      cli_execute: {}
