name: minigrid_doorkey
id: MiniGrid-DoorKey-5x5-v0
