name: mountaincar
id: MountainCar-v0
