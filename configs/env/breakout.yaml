name: breakout
id: ALE/Breakout-v5
