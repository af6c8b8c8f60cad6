# Paste this at api.slack.com/apps, under "Create New App", "From a manifest".
# docs/channels/slack.md says what each scope is for.
display_information:
  name: Forge
  description: Asks a person before an agent's risky call runs
features:
  bot_user:
    display_name: forge
    always_online: true
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:read
      - chat:write
      - groups:read
      - im:history
      - im:write
      - reactions:read
      - usergroups:read
      - users:read
      - users:read.email
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_mention
      - message.im
      - reaction_added
  org_deploy_enabled: false
  token_rotation_enabled: false
