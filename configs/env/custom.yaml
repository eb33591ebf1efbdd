# Chosen by env.id=..., so that no tuned settings apply.
name: custom
id: ???
