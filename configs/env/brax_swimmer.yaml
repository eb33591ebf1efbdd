name: brax_swimmer
id: brax/swimmer
