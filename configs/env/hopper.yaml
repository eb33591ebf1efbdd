name: hopper
id: Hopper-v5
