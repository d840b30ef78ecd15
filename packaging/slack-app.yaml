# A Slack app for Errand, in Socket Mode. docs/relays.md has the steps, and what to change to take events by HTTP.
display_information:
  name: Errand
  description: Hand a task to an agent that browses, reads and reports back
features:
  bot_user:
    display_name: errand
    always_online: true
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
oauth_config:
  scopes:
    bot: [app_mentions:read, channels:history, chat:write, files:read, groups:history, im:history, mpim:history, users:read]
settings:
  socket_mode_enabled: true
  event_subscriptions:
    bot_events: [app_mention, message.channels, message.groups, message.im, message.mpim]
  interactivity:
    is_enabled: true
