name: reacher
id: Reacher-v5
