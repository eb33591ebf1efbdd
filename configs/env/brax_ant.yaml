name: brax_ant
id: brax/ant
