name: brax_hopper
id: brax/hopper
