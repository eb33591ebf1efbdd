name: acrobot
id: Acrobot-v1
