name: pong
id: ALE/Pong-v5
