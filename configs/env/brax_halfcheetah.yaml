name: brax_halfcheetah
id: brax/halfcheetah
