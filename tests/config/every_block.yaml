agent_id: every-block
version: 1.2.3-rc.1+build
workspace: work
model:
  provider: Ollama
  base_url: http://127.0.0.1:11434/v1
  fallbacks: [{provider: ollama, name: small}]
tools:
  - {name: refund, python: "tools:refund", timeout: 2m}
  - {name: cli_execute, config: {allowed_binaries: [ls], env_passthrough: [TZ], timeout: 5}}
builtin_tools: [http_request]
egress: {mode: allowlist, allowed_domains: ["*.corp.com"], allowed_private_cidrs: [10.0.0.0/8]}
auth:
  operators: [" Ops@Corp.com "]
  providers:
    - type: Static_Token
      settings: {token: abc, identity: {email: Ana@Corp.com, claims: {acr: mfa}}}
    - type: oidc
      settings: {issuer: "https://id.corp.com", audience: forge}
server: {public_url: "https://forge.corp.com/", rate_limit: {write_rps: 0.5}}
audit: {file: audit.ndjson}
security:
  groups: {SRE: [ANA@corp.com, bo@corp.com]}
  hooks: ["hooks:office_hours"]
  guardrails:
    deny_commands: [{pattern: '\brm\b', message: No removing.}]
    deny_output: [{pattern: 'sk-\w+', action: REDACT}]
  step_up: {enabled: yes, tools: {refund: mfa}, acr_hierarchy: [password, mfa]}
  intent_alignment: {enabled: true, provider: ollama, threshold: 0.4}
  defer:
    enabled: true
    tools:
      refund:
        to: channel:slack:#refunds
        when: args.amount > 100
        approvers: [Group:SRE]
        quorum: 2
        four_eyes: true
        on_reject: Continue
        remind_after: 2m
        escalate: {after: 5m, to: "channel:slack:#leads", approvers: [lead@corp.com]}
