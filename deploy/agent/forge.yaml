# A small agent to prove a deployment with. Replace it with your own.
agent_id: forge
version: 1.0.0
direct_calls: true
workspace: /workspace

tools:
  - name: cli_execute
    config: {allowed_binaries: [ls, touch]}

security:
  defer:
    enabled: true
    tools:
      cli_execute: {timeout: 1h}
