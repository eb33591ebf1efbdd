name: brax_reacher
id: brax/reacher
