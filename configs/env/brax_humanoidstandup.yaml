name: brax_humanoidstandup
id: brax/humanoidstandup
