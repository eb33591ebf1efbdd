name: brax_walker2d
id: brax/walker2d
