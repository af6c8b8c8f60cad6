agent_id: git-helper
version: 0.1.0

mcp:
  servers:
    - name: git
      transport: stdio
      command: mcp-server-git
      args: [--repository, .] # It starts in the workspace folder.
      required: true
      tools:
        allow: [git_status, git_log, git_diff_staged, git_add, git_commit]

security:
  defer:
    enabled: true
    tools:
      git__git_commit: {timeout: 30m}
