name: brax_humanoid
id: brax/humanoid
