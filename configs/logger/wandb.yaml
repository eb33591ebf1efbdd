name: wandb
project: rlrun   # one project for all releases
entity: null     # default: your account's own
group: null      # default: <release>/<case>
mode: auto       # online when logged in, else offline
