name: corridor
id: corridor:Corridor-v0   # the module to import, and the id that it registers
