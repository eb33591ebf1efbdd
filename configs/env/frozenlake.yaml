name: frozenlake
id: FrozenLake-v1
