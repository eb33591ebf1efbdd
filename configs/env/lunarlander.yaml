name: lunarlander
id: LunarLander-v3
